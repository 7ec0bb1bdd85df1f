import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from robustcore.poisoning import find_poison, flip_labels, patch_trigger, plant_backdoor


@pytest.fixture(scope="module")
def digits():
    return load_digits(return_X_y=True)


@pytest.fixture(scope="module")
def backdoor(digits):
    return plant_backdoor(*digits, trigger=patch_trigger((8, 8), value=16), target=8, share=0.05)


def planted(n=200, d=20, classes=3, count=12):
    """Gaussian classes; the first `count` rows of class 0 are moved along the last column."""
    y = np.repeat(np.arange(classes), n)
    X = np.random.default_rng(0).normal(size=(len(y), d)) + 8 * np.eye(d)[y]
    X[:count, -1] += 12
    return X, y, np.arange(len(y)) < count


def test_a_backdoor_is_found_wherever_the_features_lie(backdoor):
    report = find_poison(backdoor.X, backdoor.y)
    assert report.suspects[backdoor.poison].all()
    assert report.suspects[~backdoor.poison].mean() <= 0.02
    assert report.scores[report.suspects].min() >= 1 > report.scores[~report.suspects].max()
    moved = find_poison(backdoor.X + 100, backdoor.y)
    np.testing.assert_array_equal(moved.suspects, report.suspects)


def test_clean_digits_are_left_alone(digits):
    assert find_poison(*digits).suspects.mean() <= 0.02


def test_flipped_labels_are_found(digits):
    bad = flip_labels(*digits, eps=0.05)
    suspects = find_poison(bad.X, bad.y).suspects
    assert suspects[bad.poison].mean() > 0.85
    assert suspects[~bad.poison].mean() < 0.03


@pytest.mark.parametrize("copies", [3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_near_copies_do_not_vouch_for_each_other(digits, seed, copies):
    """As after a feature collision: small clumps of 8s, each at a 3 that is not in the table."""
    (X, y), rng = digits, np.random.default_rng(seed)
    targets = rng.choice(np.flatnonzero(y == 3), 8, replace=False)
    poison = np.repeat(X[targets], copies, axis=0) + rng.normal(size=(8 * copies, 64)) / 5
    X, y = np.r_[poison, np.delete(X, targets, 0)], np.r_[[8] * len(poison), np.delete(y, targets)]
    suspects = find_poison(X, y).suspects
    assert suspects[: len(poison)].all() and suspects[len(poison) :].mean() <= 0.02


def test_a_table_of_near_copies_is_not_accused_of_them(digits):
    X, y = (np.repeat(each[:600], 3, axis=0) for each in digits)
    X += np.random.default_rng(0).normal(size=X.shape) / 5
    assert find_poison(X, y).suspects.mean() <= 0.03


def test_a_group_counts_even_below_the_noise_of_the_mean():
    X, y, poison = planted(d=60)
    X[:, 5:45] *= 5
    X[poison, -1] += 3
    assert np.linalg.norm(X[y == 0].mean(0) - X[(y == 0) & ~poison].mean(0)) < 30 / np.sqrt(200)
    np.testing.assert_array_equal(find_poison(X, y).suspects, poison)
    # Once no single column shows the group, only the other classes can.
    turned = X @ np.linalg.qr(np.random.default_rng(1).normal(size=(60, 60)))[0]
    np.testing.assert_array_equal(find_poison(turned, y).suspects, poison)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_units_do_not_matter(scale):
    X, y, poison = planted()
    np.testing.assert_array_equal(find_poison(X * scale, y).suspects, poison)


@pytest.mark.parametrize("shape", [(30, 2), (200, 500), (1500, 3)])
def test_labels_that_mean_nothing_accuse_nobody(shape):
    X = np.random.default_rng(1).normal(size=shape)
    assert find_poison(X, np.arange(len(X)) % 3).suspects.mean() <= 0.02


def test_yes_or_no_columns_are_not_groups():
    X = np.random.default_rng(0).random((600, 4)) < 0.3
    assert not find_poison(X, np.arange(600) % 3).suspects.any()


def test_classes_made_of_topics_are_not_poison():
    rng = np.random.default_rng(0)
    topic = np.arange(1200) % 30
    X = 2 * rng.normal(size=(30, 60))[topic] + rng.normal(size=(1200, 60))
    assert find_poison(X, topic % 3).suspects.mean() <= 0.02


def test_a_huge_decoy_and_broken_rows_hide_nothing():
    X, y, poison = planted()
    X[200:210], X[400, 3], X[401] = 1e30, np.nan, np.inf
    before = X.copy()
    report = find_poison(X, y)
    assert np.flatnonzero(report.suspects & ~poison).tolist() == [*range(200, 210), 400, 401]
    assert report.suspects[poison].all()
    assert report.classes[2].reasons == {"non-finite": 2}
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize(("spread", "offset"), [(1e4, 0), (1e300, 0), (0, 1e18), (0, 1e300)])
def test_a_wild_class_hides_nothing_in_the_others(backdoor, spread, offset):
    wild = offset + spread * np.random.default_rng(0).normal(size=(8, 64))
    suspects = find_poison(np.r_[wild, backdoor.X], np.r_[[10] * 8, backdoor.y]).suspects[8:]
    assert suspects[backdoor.poison].all()
    assert suspects[~backdoor.poison].mean() <= 0.02


def test_text_labels_rare_classes_and_identical_rows():
    X, y, poison = planted()
    names = np.array(["a", "b", "c"], dtype=object)[y]
    X[y == 1], X[poison] = X[200], X[0]
    names[-1], names[-8:-1] = "single", "rare"
    report = find_poison(pd.DataFrame(X), pd.Series(names))
    np.testing.assert_array_equal(report.suspects, poison)
    sizes = {label: (found.size, found.flagged) for label, found in report.classes.items()}
    assert sizes == {"a": (200, 12), "b": (200, 0), "c": (192, 0), "rare": (7, 0), "single": (1, 0)}
    assert not find_poison(np.ones((40, 3)), np.arange(40) % 2).suspects.any()
    assert not find_poison(X[:30], np.arange(30)).suspects.any()


def test_one_class_and_wide_images(monkeypatch):
    X, y, poison = planted(classes=1)
    np.testing.assert_array_equal(find_poison(X, y).suspects, poison)
    monkeypatch.setattr("robustcore.poisoning._search._WIDEST", 64)
    X, y, poison = planted(d=100)
    np.testing.assert_array_equal(find_poison(X.reshape(-1, 10, 10), y).suspects, poison)


def test_eps_limits_what_is_flagged():
    X, y, poison = planted()
    np.testing.assert_array_equal(find_poison(X, y, eps=0.06).suspects, poison)
    few = find_poison(X, y, eps=0.02).suspects
    assert few.sum() == few[poison].sum() == 6
    assert not find_poison(X, y, eps=0).suspects.any()


def test_the_report_pickles_and_ignores_the_thread_count():
    X, y, _ = planted()
    report = pickle.loads(pickle.dumps(find_poison(X, y, n_threads=1)))
    np.testing.assert_array_equal(report.scores, find_poison(X, y, n_threads=3).scores)
    assert not report.suspects.flags.writeable


@pytest.mark.parametrize(
    ("features", "labels", "options", "message"),
    [
        ([1, 2], [0, 1], {}, "features must hold one example per row"),
        ([["a"]], [0], {}, "features holds text"),
        ([[1], [2]], [0], {}, r"labels must have shape \(2,\)"),
        ([[1], [2]], [0, None], {}, "missing label"),
        ([[1], [2]], np.array([0, "a"], dtype=object), {}, "all numbers or all text"),
        ([[1], [2]], [0, "a"], {}, "all numbers or all text"),
        ([[1], [2]], ["a", np.nan], {}, "missing label"),
        ([[1], [2]], [0.3, 1.7], {}, "regression target"),
        ([[1], [2]], [0, 1], {"eps": 0.5}, "eps must lie"),
        ([[1], [2]], [0, 1], {"n_threads": 0}, "n_threads must be"),
    ],
)
def test_bad_input_is_named(features, labels, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        find_poison(features, labels, **options)


def test_the_example_shows_a_defence_that_works_and_one_that_fails(capsys):
    script = Path(__file__).parents[1] / "examples" / "poisoning_digits.py"
    runpy.run_path(str(script), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()[1:-1]
    table = {line[:8]: [float(cell) for cell in line[34:].split()[:4]] for line in lines}
    clean, poisoned, filtered, severed = table["backdoor"]
    assert max(poisoned, severed) < 0.5 < clean - 0.05 < filtered
    clean, poisoned, filtered, severed = table["15% of l"]
    assert poisoned + 0.03 < min(filtered, severed)
    assert "30 of 30" in next(line for line in lines if line.startswith("collision"))


def test_the_recall_example_runs_on_a_file(digits, tmp_path, capsys, monkeypatch):
    X, y = digits
    np.savez(tmp_path / "three.npz", X=X[y < 3], y=y[y < 3])
    script = str(Path(__file__).parents[1] / "examples" / "backdoor_recall.py")
    monkeypatch.setattr("sys.argv", [script, "--trials=1", f"--data={tmp_path / 'three.npz'}"])
    runpy.run_path(script, run_name="__main__")
    recalls = [float(line[30:].split()[0]) for line in capsys.readouterr().out.splitlines()[1:]]
    assert recalls[0] == recalls[2] >= 0.9
