"""Draw a running mean of scanned digits through two glitches and one lasting change.

python examples/plot_stream.py stream.png

The digits are those of Alpaydin and Kaynak (1998), as scikit-learn ships them.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from robustcore import RunningMean

BATCH, HALF_LIFE = 20, 150


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="the file to write")
    picture = parser.parse_args().picture

    scans = np.random.default_rng(0).permutation(load_digits().data)[:1780]
    for glitch in (slice(300, 340), slice(640, 700)):
        scans[glitch] = 16 - scans[glitch]  # negatives
    scans[1100:] /= 2  # the lamp has faded
    ends = np.arange(BATCH, len(scans) + 1, BATCH)

    running, ink, left_out = RunningMean(HALF_LIFE), [], []
    for end in ends:
        left_out.append(running.update(scans[end - BATCH : end]).all())
        ink.append(running.mean.mean())
    print(running)

    figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
    batches, out = scans.reshape(len(ends), -1).mean(axis=1), np.array(left_out)
    ax.plot(ends[~out], batches[~out], ".", color="0.7", label="a batch")
    ax.plot(ends[out], batches[out], "x", color="#D55E00", label="a batch that was left out")
    plain = pd.Series(scans.mean(axis=1)).ewm(halflife=HALF_LIFE).mean()[ends - 1]
    ax.plot(ends, plain, color="#E69F00", label="plain, with the same half-life")
    ax.plot(ends, ink, color="#0072B2", linewidth=2, label="RunningMean")
    for change in running.changes:
        ax.axvline(change, color="#0072B2", linestyle=":", label="it changes its mind")
    ax.set(xlabel="rows so far", ylabel="mean ink over the 64 pixels")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(fontsize="small", loc="upper right", framealpha=1)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
