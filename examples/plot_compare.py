"""Draw how two groups of diabetes patients differ, despite one blood pressure without its point.

python examples/plot_compare.py compare.png

The data are those of Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn ships them.
"""

import argparse

import matplotlib.pyplot as plt
from scipy.stats import ttest_ind
from sklearn.datasets import load_diabetes

from robustcore import compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="the file to write")
    picture = parser.parse_args().picture

    patients = load_diabetes(as_frame=True, scaled=False).data
    patients.loc[1, "bp"] = 8700
    A, B = (rows.drop(columns="sex") for _, rows in patients.groupby("sex"))
    result = compare(A, B)
    print(result)
    print(f"Welch's test of bp: p = {ttest_ind(A['bp'], B['bp'], equal_var=False).pvalue:.2f}")

    figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
    result.plot(ax=ax)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
