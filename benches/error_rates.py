"""How often intervals cover and tests raise alarms, and how far a running mean ends.

python -m benches.error_rates intervals
python -m benches.error_rates streams
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np
from scipy import stats
from sklearn import datasets

from robustcore import RunningMean, compare, fit_mean

ROWS, DRAWS, SPOILT = 500, 200, 10
TABLES = ("digits", "breast_cancer", "diabetes", "wine")
BATCH_SIZES, STREAMS = (1, 10, 100), 5


def populations(rng):
    n = 200_000
    bought = rng.random((n, 1)) < 0.1
    yield "Gaussian, 10 columns", rng.normal(size=(n, 10))
    yield "lognormal, sigma 1.5", rng.lognormal(3, 1.5, (n, 2))
    yield "10% buy, and their spend", bought * rng.lognormal([0, 3], [0, 0.7], (n, 2))
    yield "breast cancer, resampled", datasets.load_breast_cancer().data


def students(X):
    half = stats.t.ppf(0.975, len(X) - 1) * stats.sem(X)
    return X.mean(axis=0) - half, X.mean(axis=0) + half


def welch(A, B):
    return stats.ttest_ind(A, B, equal_var=False).pvalue.min() * A.shape[1]


def intervals(rng):
    """Ours see 2% of B's rows with a wild cell. The oracle is Student or Welch before the fault."""
    print("| population | covered | width | false alarms | power |\n|---|---|---|---|---|")
    for name, rows in populations(rng):
        truth, seen = rows.mean(axis=0), defaultdict(list)
        move = 2.2 * rows.std(axis=0) * np.sqrt(2 / ROWS) / rows.shape[1] ** 0.15
        for _ in range(DRAWS):
            A, B = rows[rng.integers(len(rows), size=(2, ROWS))]
            faulty, j = B.copy(), rng.integers(rows.shape[1])
            faulty[:SPOILT, j] += np.ptp(B[:, j]) * 10 ** rng.uniform(1.5, 5, SPOILT)
            ends = fit_mean(faulty).interval(), students(B)
            seen["covered"].append([np.mean((a <= truth) & (truth <= b)) for a, b in ends])
            seen["width"].append(np.mean(np.subtract(*ends[0]) / np.subtract(*ends[1])))
            for key, shift in (("alarms", 0), ("power", move)):
                seen[key].append(
                    [compare(A, faulty + shift).pvalue < 0.05, welch(A, B + shift) < 0.05]
                )
        width = f"{np.median(seen.pop('width')):.2f}"
        covered, *tests = ("{:.2f} ({:.2f})".format(*np.mean(v, axis=0)) for v in seen.values())
        print("|", " | ".join([name, covered, width, *tests]), "|", flush=True)


def stream_error(rng, X, size, spoil):
    running, clean, first_bad = RunningMean(), [], rng.integers(10)
    for k, batch in enumerate(np.array_split(rng.permutation(X), max(len(X) // size, 10))):
        if spoil and k % 10 == first_bad:
            running.update(batch + 10 * X.std(axis=0))
        else:
            running.update(batch)
            clean.append(batch)
    kept = np.vstack(clean)
    varies = np.ptp(kept, axis=0) > 0
    return np.sqrt(
        np.mean(((running.mean - kept.mean(axis=0))[varies] / stats.sem(kept)[varies]) ** 2)
    )


def streams(rng):
    """The worst of some shuffles, in standard errors of the clean rows' mean."""
    warnings.filterwarnings("ignore", "the running mean changed its mind")
    print("| rows in a batch |", " | ".join(map(str, BATCH_SIZES)), "|\n|---|---|---|---|")
    tables = [getattr(datasets, f"load_{name}")().data for name in TABLES]
    for spoil, title in ((False, "clean"), (True, "a tenth of the batches bad")):
        worst = (
            max(stream_error(rng, X, size, spoil) for X in tables for _ in range(STREAMS))
            for size in BATCH_SIZES
        )
        print(f"| {title} |", " | ".join(f"{error:.2f}" for error in worst), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("intervals", "streams"))
    {"intervals": intervals, "streams": streams}[parser.parse_args().what](np.random.default_rng(0))
