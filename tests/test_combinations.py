"""The manual's table of combinations is true: each one works, or is refused by both names."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from robustcore import fit_mean, robust_mean

# Whole numbers, which every type holds exactly. The first 20 rows are bad.
X = np.random.default_rng(0).normal(0, 8, (400, 6)).round()
X[:20] = 4096
OPTIONS = {
    "cells": True,
    "sample_weight": 1.0 + np.arange(400) % 3,
    "reference": X[-30:],
    "by": np.arange(400) % 2,
    "keepdims": True,
}


def mapped(path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


FORMS = {
    "array or frame": lambda _: X,
    "bfloat16": lambda _: X.astype(pytest.importorskip("ml_dtypes").bfloat16),
    "memory map": mapped,
    "sparse": lambda _: scipy.sparse.csr_array(X),
    "Dask": lambda _: pytest.importorskip("dask.array").from_array(X, (150, 6)),
}


def combinations(verdict):
    page = (Path(__file__).parents[1] / "docs" / "data.md").read_text("utf-8")
    section = page.split("## Combinations")[1].split("##")[0].replace("`", "")
    header, _, *rows = (line.split("|") for line in re.findall(r"^\|(.*)\|$", section, re.M))
    found = [
        (row[0].strip(), option.strip())
        for row in rows
        for option, cell in zip(header, row, strict=True)
        if cell.strip().startswith(verdict)
    ]
    assert found
    return found


def call(first, second, path):
    options = {name: OPTIONS[name] for name in (first, second) if name in OPTIONS}
    if first.startswith("method"):
        options |= {"method": first.split('"')[1], "eps": 0.05, "sigma": 9}
    return FORMS[first](path) if first in FORMS else X, options


@pytest.mark.parametrize(("first", "second"), combinations("yes"))
def test_it_gives_the_mean_of_the_clean_rows(first, second, tmp_path):
    table, options = call(first, second, tmp_path)
    weights = options.get("sample_weight", 1) * (np.arange(400) >= 20)
    if "by" in options:
        expected = [np.average(X, 0, weights * (options["by"] == k)) for k in (0, 1)]
    else:
        expected = np.average(X, 0, weights, keepdims="keepdims" in options)
    for found in robust_mean(table, **options), fit_mean(table, **options).mean:
        assert found.shape == np.shape(expected)
        assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("first", "second"), combinations("no"))
def test_it_is_refused_by_both_names(first, second, tmp_path):
    table, options = call(first, second, tmp_path)
    with pytest.raises(ValueError, match="does not work with") as caught:
        robust_mean(table, **options)
    assert first.replace('"', "'") in str(caught.value) and second in str(caught.value)
