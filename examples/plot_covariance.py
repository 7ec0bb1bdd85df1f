"""The ellipse of the tight core beside the plain one, on the Wisconsin breast cancer table.

The rows are the benign tumours and 40 malignant ones, without their labels.

    python examples/plot_covariance.py [docs/images/covariance.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from sklearn.datasets import load_breast_cancer

from robustcore import fit_covariance

COLUMNS = ["worst area", "worst concave points"]
STRANGERS, COVERAGE = 40, 0.975


def main() -> None:
    table = load_breast_cancer()
    cells = table.data[:, [list(table.feature_names).index(name) for name in COLUMNS]]
    benign = cells[table.target == 1]
    malignant = np.random.default_rng(0).permutation(cells[table.target == 0])[:STRANGERS]
    X = np.r_[benign, malignant]
    fit = fit_covariance(X, support_fraction=0.5)

    figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
    ax.scatter(*benign.T, s=9, color="0.6", label="benign")
    ax.scatter(*malignant.T, s=18, color="black", marker="x", linewidths=1, label="malignant")
    limit, angles = stats.chi2(2).ppf(COVERAGE), np.linspace(0, 2 * np.pi, 200)
    circle = np.sqrt(limit) * np.c_[np.cos(angles), np.sin(angles)]
    for name, centre, covariance, style in [
        ("np.cov", X.mean(axis=0), np.cov(X.T), "C1--"),
        ("tight core", fit.location, fit.covariance, "C0-"),
    ]:
        root = np.linalg.cholesky(covariance)
        outside = ((np.linalg.solve(root, (malignant - centre).T) ** 2).sum(axis=0) > limit).sum()
        label = f"{name}: {outside} of {STRANGERS} malignant outside"
        ax.plot(*(centre + circle @ root.T).T, style, label=label)
        print(f"{name}: malignant rows outside the ellipse: {outside}")
    ax.set(xlabel=COLUMNS[0], ylabel=COLUMNS[1], title=f"Ellipses for {COVERAGE:.1%} of the rows")
    ax.legend(loc="lower right", frameon=False)
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "docs/images/covariance.png", dpi=110)
    plt.close(figure)


if __name__ == "__main__":
    main()
