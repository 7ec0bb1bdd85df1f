import numpy as np
import pytest
from numpy.testing import assert_allclose

from robustcore import Step
from robustcore._mean.account import Account, headline, row_list

KEPT = np.c_[np.linspace(150, 190, 20), np.linspace(52.5201, 52.5209, 20)]
USUAL = "where the kept rows have 150 to 190"


def told(rows, reason="far", columns=(0,)):
    X = np.vstack([KEPT, rows])
    account = Account(X, ["height", "latitude"], np.arange(len(X)) >= 20)
    step = Step(reason, np.arange(20, len(X)), len(rows), 7.0, 1.0, np.array(columns, np.intp))
    return account, step


@pytest.mark.parametrize(
    ("heights", "sentence"),
    [
        ([1.78], f"height is 1.78, {USUAL}"),
        ([-999999, -999999, 9999], f"height is -999999 or 9999, {USUAL}"),
        ([1.5, 1.7, 1.9, 900], f"height is 1.5 to 1.9 or 900, {USUAL}"),
        ([170, 171, 0], f"height is 0 in 1 of them, {USUAL}"),
        ([160, 160], f"height is 160, {USUAL}"),
        ([180, 186, 192], "height averages 186, where the kept rows average 170"),
    ],
)
def test_a_step_names_its_column_and_values(heights, sentence):
    account, step = told(np.c_[heights, KEPT[: len(heights), 1]])
    assert account.details(step) == [sentence]


def test_a_column_that_the_step_does_not_name_is_found_and_given_enough_digits():
    account, step = told([[170, 52.5301]], columns=())
    expected = "latitude is 52.5301, where the kept rows have 52.5201 to 52.5209"
    assert account.details(step) == [expected]
    assert account.of_row(20, step) == "latitude is 52.5301"


def test_rows_that_were_kept_are_compared_with_the_others():
    account, step = told([[200, 52.5205], [210, 52.5206]])
    account.outliers[:] = False
    assert account.details(step) == ["height is 200 or 210, where the other rows have 150 to 190"]


def test_copies_gaps_and_unknown_reasons():
    account, step = told([[0, 0]] * 3, "tight")
    assert account.details(step)[0] == "they are all zero"
    account, step = told([[160, 52.5205]] * 3, "new", columns=())
    assert headline(step) == "3 rows unlike the rest"
    assert account.details(step) == ["they are copies of one row"]
    apart, its_step = told([[160, 52.5205], [180, 52.5202]], columns=())
    assert apart.details(its_step) == ["no one column shows it: their mean is 7 away"]
    assert account.of_row(21, step) == "one of 3 rows unlike the rest"
    account, step = told([[np.nan, np.inf], [170, np.nan]], "non-finite")
    assert account.details(step) == ["no value in latitude (2), height (1)"]
    assert account.of_row(21, step) == "no value in latitude"


def test_the_plain_mean_is_numpys_in_each_group(monkeypatch):
    monkeypatch.setattr("robustcore._mean.summary._BLOCK_CELLS", 20)
    rng = np.random.default_rng(0)
    X, weights, groups = rng.normal(size=(90, 3)), rng.integers(0, 4, 90), rng.integers(-1, 2, 90)
    X[rng.random(X.shape) < 0.05] = np.nan
    account = Account(X, "abc", np.zeros(90, bool), weights, groups)
    for k in (0, 1):
        expected = np.ma.average(np.ma.masked_invalid(X[groups == k]), 0, weights[groups == k])
        assert_allclose(account.plain_mean(k), expected)


def test_runs_of_rows_are_told_as_runs():
    assert row_list([3]) == "row 3"
    assert row_list([3, 4, 9, *range(100, 200)]) == "rows 3, 4, 9, 100 to 199"
    assert row_list(np.arange(0, 40, 2)) == "rows 0, 2, 4, 6, 8, 10, 12, 14 and 12 more"
