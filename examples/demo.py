"""Corrupt real data, and print each estimator's error and time.

The rows are scikit-learn's 1,797 handwritten digits (from the UCI repository, by E. Alpaydin and
C. Kaynak), with 64 pixels each. Then comes a skewed money column with one typo: Y. Grunfeld's
investments of 11 firms, as statsmodels holds them.

    python examples/demo.py
"""

import timeit
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from statsmodels.datasets import grunfeld

import robustcore
from robustcore import contamination

EPS = 0.15
ESTIMATORS = {
    "X.mean(axis=0)": partial(np.mean, axis=0),
    "np.median": partial(np.median, axis=0),
    "trimmed_mean": partial(robustcore.trimmed_mean, eps=EPS),
    "geometric_median": robustcore.geometric_median,
    "robust_mean": robustcore.robust_mean,
}
ATTACKS = {
    "no attack": lambda X, eps: (X, np.zeros(len(X), bool)),
    "gross errors": contamination.gross_errors,
    "backdoor": contamination.group,
    "tight cluster": contamination.shell,
    "small nudges": contamination.little_is_enough,
}


def main() -> None:
    digits = load_digits().data
    tables = {name: attack(digits, EPS) for name, attack in ATTACKS.items()}
    print(f"{len(digits):,} digits of {digits.shape[1]} pixels; each attack rewrites {EPS:.0%}.")
    print("Error: the distance to the mean of the untouched rows, in grey levels (0 to 16).\n")

    print(" " * 16, *(f"{name:>13}" for name in tables), f"{'time':>9}")
    for name, estimator in ESTIMATORS.items():
        errors, seconds = [], []
        for X, hostile in tables.values():
            errors.append(np.linalg.norm(estimator(X) - X[~hostile].mean(axis=0)))
            seconds.append(min(timeit.repeat(partial(estimator, X), repeat=3, number=1)))
        cells = (f"{error:13,.2f}" for error in errors)
        print(f"{name:16}", *cells, f"{1000 * np.mean(seconds):6.2f} ms")

    X, hostile = tables["backdoor"]
    fit = robustcore.fit_mean(X)
    print(f"\nfit_mean says what it did. Under the backdoor:\n\n{fit}\n")
    print(
        f"It flagged {fit.outliers[hostile].sum()} of the {hostile.sum()} hostile rows, "
        f"and {fit.outliers[~hostile].sum()} of the {(~hostile).sum():,} others."
    )

    invest = grunfeld.load().data["invest"].to_numpy()
    typo = np.r_[100 * invest[0], invest[1:]]
    print(f"\nFirms invested {invest.mean():.1f} million a year. With one decimal point missed:")
    for name in ("X.mean(axis=0)", "np.median", "robust_mean"):
        print(f"{name:16} {ESTIMATORS[name](typo):6.1f}")


if __name__ == "__main__":
    main()
