"""The worst rows of a set of embeddings: scikit-learn's digits, as a small network sees them.

Before they are embedded, a few of the images are turned on their side.

    python examples/plot_worst_rows.py [docs/images/worst_rows.png]
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from robustcore import fit_mean

TURNED, SHOWN = 20, (3, 10)


def main() -> None:
    digits = load_digits()
    network = MLPClassifier((64,), max_iter=30, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(digits.data / 16, digits.target)
    images, turned = digits.images.copy(), np.arange(len(digits.images)) < TURNED
    images[turned] = np.rot90(images[turned], axes=(1, 2))
    hidden = images.reshape(len(images), -1) / 16 @ network.coefs_[0] + network.intercepts_[0]

    scores = fit_mean(np.maximum(hidden, 0)).scores
    worst = np.argsort(-scores)[: SHOWN[0] * SHOWN[1]]
    print(f"{turned[worst].sum()} of the {TURNED} turned images are among the {len(worst)} worst")
    print(f"area under the ROC curve: {roc_auc_score(turned, scores):.3f}")

    figure, axes = plt.subplots(*SHOWN, figsize=(8, 3.3), layout="constrained")
    figure.suptitle(f"The highest scores among {len(images):,} rows; turned images are red")
    for ax, row in zip(axes.flat, worst, strict=True):
        ax.imshow(images[row], cmap="Reds" if turned[row] else "Greys")
        ax.set_title(f"{scores[row]:.1f}", fontsize=9)
        ax.set(xticks=[], yticks=[])
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "docs/images/worst_rows.png", dpi=100)
    plt.close(figure)


if __name__ == "__main__":
    main()
