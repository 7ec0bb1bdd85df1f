import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from robustcore import adversarial as adv
from robustcore.adversarial import LinearModel, fgsm, pgd, robust_accuracy

ORDER = {"linf": np.inf, "l2": 2}
DUAL = {"linf": 1, "l2": 2}
both_norms = pytest.mark.parametrize("norm", ORDER)
both_attacks = pytest.mark.parametrize("attack", [fgsm, pgd])


class Custom:
    """A model made of a loss and its gradient, which ignores the labels."""

    def __init__(self, loss, gradient):
        self.loss_and_gradient = lambda X, y: (loss(X), gradient(X))


def plane(w):
    return Custom(lambda X: X @ w, lambda X: np.broadcast_to(w, X.shape))


def problem(rows_of_coef=1, n=40, d=6):
    rng = np.random.default_rng(0)
    model = LinearModel(rng.normal(size=(rows_of_coef, d)), rng.normal(size=rows_of_coef))
    X = rng.random((n, d))
    y = model.predict(X)
    y[:4] = (y[:4] + 1) % len(model.classes)
    return model, X, y


@both_norms
@both_attacks
@pytest.mark.parametrize("sharpness", [1, 1000])
def test_binary_linear_model_reaches_the_closed_form(attack, norm, sharpness):
    model, X, y = problem()
    w, b = sharpness * model.coef[0], sharpness * model.intercept[0]
    margins = (2 * y - 1) * (X @ w + b)
    found = attack(LinearModel(w, b), X, y, radius=0.7, norm=norm)
    exact = np.logaddexp(0, 0.7 * np.linalg.norm(w, DUAL[norm]) - margins)
    assert_allclose(found.losses, exact, rtol=1e-8, atol=1e-300)
    assert found.robust_loss == pytest.approx(exact.mean())
    assert found.clean_loss == pytest.approx(np.logaddexp(0, -margins).mean())


def test_one_step_is_optimal_in_a_ball_cut_by_a_box():
    model, X, _ = problem(n=10)
    w = model.coef[0]
    found = fgsm(plane(w), X, np.zeros(10), radius=0.8, norm="l2", box=(0, 1))
    for x, loss in zip(X, found.losses, strict=True):
        inside = {"type": "ineq", "fun": lambda z, x=x: 0.64 - ((z - x) ** 2).sum()}
        best = optimize.minimize(lambda z: -z @ w, x, bounds=[(0, 1)] * 6, constraints=inside)
        assert loss == pytest.approx(-best.fun, abs=1e-4)


@both_norms
@pytest.mark.parametrize("box", [None, (0, 1)])
def test_pgd_matches_a_grid_on_a_bumpy_loss(norm, box):
    def loss(X):
        return np.sin(7 * X[:, 0]) + np.cos(9 * X[:, 1])

    model = Custom(loss, lambda X: np.c_[7 * np.cos(7 * X[:, 0]), -9 * np.sin(9 * X[:, 1])])
    X, y = np.random.default_rng(1).random((30, 2)), np.zeros(30)
    grid = np.mgrid[-0.4:0.4:201j, -0.4:0.4:201j].reshape(2, -1).T
    grid = grid[np.linalg.norm(grid, ORDER[norm], axis=1) <= 0.4]
    best = np.array([loss(np.clip(x + grid, *(box or (-9, 9)))).max() for x in X])
    options = {"radius": 0.4, "norm": norm, "box": box}
    found = pgd(model, X, y, restarts=30, **options)
    assert_allclose(found.losses, best, atol=0.03)
    assert_allclose(found.losses, loss(found.inputs))
    single = pgd(model, X, y, restarts=0, **options)
    assert fgsm(model, X, y, **options).robust_loss < single.robust_loss < found.robust_loss
    assert_array_equal(found.inputs, pgd(model, X, y, restarts=30, **options).inputs)


@both_norms
@pytest.mark.parametrize("radius", [0, 1e-9, 0.3, 50])
def test_inputs_stay_in_ball_and_box(norm, radius):
    model, X, y = problem(4)
    images = X.round(1).reshape(-1, 2, 3)
    images.flags.writeable = False
    high = np.array([1, 2, np.inf])
    found = pgd(model, images, y, radius=radius, norm=norm, box=(0, high), steps=8).inputs
    assert found.shape == images.shape
    assert ((found >= 0) & (found <= high)).all()
    moved = np.linalg.norm((found - images).reshape(40, 6), ORDER[norm], axis=1)
    assert moved.max() == pytest.approx(radius, abs=1e-14)


@both_norms
@both_attacks
def test_zero_gradient_leaves_the_input_unchanged(attack, norm):
    _, X, y = problem()
    assert_array_equal(attack(plane(np.zeros(6)), X, y, radius=1, norm=norm).inputs, X)


@both_attacks
@pytest.mark.parametrize("size", [1e-10, 1e-300, 1e300])
def test_step_does_not_depend_on_the_gradients_size(attack, size):
    found = attack(plane(size * np.array([3, 4])), [[0, 0]], [0], radius=1, norm="l2")
    assert_allclose(found.inputs, [[0.6, 0.8]], rtol=1e-7)


@pytest.mark.parametrize("rows_of_coef", [1, 2, 5])
def test_linear_gradients_match_finite_differences(rows_of_coef):
    model, X, y = problem(rows_of_coef, n=5)

    def loss(X, parameters):
        scores = X @ parameters[:-rows_of_coef].reshape(-1, 6).T + parameters[-rows_of_coef:]
        scores = np.c_[np.zeros(5), scores] if rows_of_coef == 1 else scores
        return -special.log_softmax(scores, axis=1)[np.arange(5), y]

    theta = np.r_[model.coef.ravel(), model.intercept]
    value, gradient = model.loss_and_gradient(X, y)
    assert_allclose(value, loss(X, theta))
    numeric = optimize.approx_fprime(X.ravel(), lambda x: loss(x.reshape(5, 6), theta).sum())
    assert_allclose(gradient.ravel(), numeric, atol=1e-5)
    numeric = optimize.approx_fprime(theta, lambda t: loss(X, t).mean())
    assert_allclose(model.parameter_gradient(X, y), numeric, atol=1e-5)


@pytest.mark.parametrize("names", [["a", "b"], ["x", "y", "z"]])
def test_sklearn_models_keep_their_predictions(names):
    svm = pytest.importorskip("sklearn.svm")
    _, X, _ = problem()
    y = np.array(names)[X[:, : len(names)].argmax(axis=1)]
    fitted = svm.LinearSVC().fit(X, y)
    model = LinearModel.from_sklearn(fitted)
    assert_array_equal(model.predict(X), fitted.predict(X))
    assert robust_accuracy(model, X, y, radius=0) == fitted.score(X, y)
    with pytest.raises(TypeError, match="pairs"):
        LinearModel.from_sklearn(svm.SVC(kernel="linear").fit(X, np.arange(40) % 3))


@both_norms
@pytest.mark.parametrize("rows_of_coef", [1, 3])
def test_certificate_exact_radius_and_attack_are_in_order(norm, rows_of_coef):
    model, X, y = problem(rows_of_coef, n=200)
    exact = model.exact_radius(X, y, norm=norm)
    lipschitz = adv.lipschitz_bound([model.coef], norm=norm)
    certified = adv.certified_radius(model.scores(X), y, lipschitz=lipschitz)
    assert (certified <= exact + 1e-12).all() and (certified[4:] > 0).all()
    assert not exact[:4].any()
    radius = float(exact.mean())
    attacked = robust_accuracy(model, X, y, radius=radius, norm=norm, restarts=8)
    assert 0 <= attacked - np.mean(exact > radius) <= (0.02 if rows_of_coef > 1 else 0)
    if rows_of_coef == 1:
        assert_allclose(certified, exact)


def test_certificate_is_tight_for_the_identity():
    # The nearest tie to (3, 1) is (2, 2).
    assert_allclose(adv.certified_radius([[3, 1]], [0], lipschitz=1), np.hypot(1, 1))


@both_norms
def test_lipschitz_bound_holds_for_a_network(norm):
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=(3, 2)), rng.normal(size=(2, 3))]
    a, b = rng.normal(size=(2, 5000, 2))
    change = (np.maximum(a @ layers[0].T, 0) - np.maximum(b @ layers[0].T, 0)) @ layers[1].T
    seen = (np.linalg.norm(change, axis=1) / np.linalg.norm(a - b, ORDER[norm], axis=1)).max()
    assert seen <= adv.lipschitz_bound(layers, norm=norm) <= 4 * seen


def test_flip_estimate_is_exact_when_the_class_direction_stretches_most():
    stretch, x = np.array([20.0, 1, 1]), np.array([0.01, 3, 4])
    size = np.linalg.norm(stretch * x)
    estimate = adv.flip_estimate(0.2 / size, lipschitz=20, gain=size / np.linalg.norm(x))
    exact = LinearModel([20, 0, 0]).exact_radius([x], [1], norm="l2")
    assert_allclose(estimate * np.linalg.norm(x), exact)


@both_norms
def test_training_finds_the_optimum_of_the_closed_form(norm):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.normal(size=(200, 3)) + np.outer(y, [2, 1.5, -1])

    def robust_loss(t):
        margins = (2 * y - 1) * (X @ t[:3] + t[3])
        return np.logaddexp(0, 0.4 * np.linalg.norm(t[:3], DUAL[norm]) - margins).mean()

    start = LinearModel(np.zeros(3))
    options = {"norm": norm, "epochs": 100, "learning_rate": 0.2, "steps": 1}
    model = adv.adversarial_train(start, X, y, radius=0.4, **options)
    best = optimize.minimize(robust_loss, np.ones(4))
    assert_allclose(np.r_[model.coef[0], model.intercept], best.x, atol=0.03)
    assert not start.coef.any()


def test_tradeoff_gives_up_clean_accuracy_for_robust():
    # One strong feature that is right 85% of the time, and many weak ones that together do better.
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 1200)
    X = np.c_[y * rng.choice([2, -2], 1200, p=[0.85, 0.15]), rng.normal(0.4 * y, 1, (40, 1200)).T]
    start = LinearModel(np.zeros(41), classes=[-1, 1])
    data = (X[:600], y[:600]), (X[600:], y[600:])
    curve = adv.tradeoff_curve(start, *data, train_radii=[0, 0.8], radius=0.8, steps=1)
    assert curve.clean_accuracy[0] > 0.97 and curve.robust_accuracy[0] < 0.2
    assert_allclose([curve.clean_accuracy[1], curve.robust_accuracy[1]], 0.85, atol=0.04)


@both_norms
@pytest.mark.parametrize("by_tree", [False, True])
def test_separation_matches_brute_force(norm, by_tree, monkeypatch):
    monkeypatch.setattr(adv._separation, "_TREE_CLASS_ROWS", 1 if by_tree else 1000)
    monkeypatch.setattr(adv._separation, "_BLOCK_CELLS", 5000)
    monkeypatch.setattr(adv._separation, "_QUERIES", 50)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.choice(list("abc"), 400, p=[0.7, 0.28, 0.02])
    gaps = np.linalg.norm(X[:, None] - X, ORDER[norm], axis=2)
    found = adv.class_separation(X, y, norm=norm)
    assert_allclose(found.distances, np.where(y[:, None] != y, gaps, np.inf).min(axis=1))
    assert_allclose(found.between, [[gaps[y == a][:, y == b].min() for b in "abc"] for a in "abc"])
    assert found.minimum == found.distances.min()


@pytest.mark.parametrize("labels", [2, 3])
def test_a_multi_label_classifier_is_refused(labels):
    from sklearn.linear_model import RidgeClassifier

    X = np.random.default_rng(0).normal(size=(60, labels))
    with pytest.raises(TypeError, match="multi-label"):
        adv.LinearModel.from_sklearn(RidgeClassifier().fit(X, X > 0))
    fitted = RidgeClassifier().fit(X, X.argmax(axis=1))
    assert adv.LinearModel.from_sklearn(fitted).predict(X).tolist() == fitted.predict(X).tolist()


def test_torch_is_optional_and_its_absence_names_the_extra():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from robustcore.adversarial import *\n"
        "TorchModel(None)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "robustcore[torch]" in run.stderr


def test_example_shows_the_tradeoff(monkeypatch, capsys):
    pytest.importorskip("sklearn")
    monkeypatch.setattr("sys.argv", ["adversarial_digits.py"])
    script = Path(__file__).parents[1] / "examples" / "adversarial_digits.py"
    runpy.run_path(str(script), run_name="__main__")
    _, clean, attacked, proved = np.loadtxt(capsys.readouterr().out.splitlines()[2:]).T
    assert ((proved <= attacked) & (attacked < clean)).all()
    assert attacked[2] > attacked[0] + 0.2 and clean[-1] < clean[0] - 0.05


LINE, ROWS, LABELS = LinearModel([1, 2]), [[0.0, 1.0], [1.0, 0.0]], [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pgd(object(), ROWS, LABELS, radius=1), "TorchModel"),
        (lambda: pgd(LINE, [0, 1], [0], radius=1), "one example per row"),
        (lambda: pgd(LINE, [[0, np.nan]], [0], radius=1), "X holds NaN"),
        (lambda: pgd(LINE, [[0, 1, 2]], [0], radius=1), "3 features"),
        (lambda: pgd(LINE, ROWS, [0], radius=1), "a label per row"),
        (lambda: pgd(LINE, ROWS, [0, np.nan], radius=1), "missing label"),
        (lambda: pgd(LINE, ROWS, [-1, 1], radius=1), "y holds -1"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=-1), "radius"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=1, norm=2), "norm"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=1, steps=0), "steps"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=1, step_size=0), "step_size"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=1, box=1), "pair"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=1, box=(1, 0)), "low <= high"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=1, box=(0, 0.5)), "outside box"),
        (lambda: pgd(LINE, ROWS, LABELS, radius=1, box=(0, [1, 1, 1])), "broadcast"),
        (lambda: pgd(plane(np.array([np.nan, 1])), ROWS, LABELS, radius=1), "NaN"),
        (lambda: pgd(Custom(np.sum, np.ones_like), ROWS, LABELS, radius=1), "loss of shape"),
        (lambda: robust_accuracy(plane(np.ones(2)), ROWS, LABELS, radius=1), "predict"),
        (lambda: LinearModel([1, 2], [1, 2]), "intercept"),
        (lambda: LinearModel([1, 2], classes=[1, 1]), "classes"),
        (lambda: LinearModel.from_sklearn(object()), "fitted"),
        (lambda: adv.tradeoff_curve(LINE, ROWS[:1], ROWS, train_radii=[0], radius=1), "train must"),
        (lambda: adv.certified_radius(ROWS, [0, 2], lipschitz=1), "y holds 2"),
        (lambda: adv.certified_radius(ROWS, LABELS, lipschitz=0), "lipschitz"),
        (lambda: adv.lipschitz_bound([np.ones((2, 3))] * 2), "outputs, inputs"),
        (lambda: adv.flip_estimate(10, lipschitz=1), "share"),
        (lambda: adv.class_separation(ROWS, [0, 0]), "classes"),
        (lambda: adv.class_separation(np.ones((200_000, 9)), np.arange(200_000) % 2), "too many"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_labels_that_can_never_match_are_refused():
    model = plane(np.ones(1))
    model.predict = lambda X: np.zeros(len(X), dtype=int)
    with pytest.raises(TypeError, match="both be numbers"):
        robust_accuracy(model, [[0], [1]], ["0", "1"], radius=0.1)
    with pytest.raises(TypeError, match="y must be all numbers or all text"):
        adv.class_separation([[0], [1]], np.array([0, "a"], dtype=object))


@both_attacks
def test_a_model_that_works_in_place_cannot_move_the_result(attack):
    model = Custom(lambda X: np.subtract(X, 5, out=X)[:, 0], np.ones_like)
    assert_allclose(attack(model, [[1.0]], [0], radius=0.5).inputs, [[1.5]])


def test_a_model_that_returns_only_a_gradient_is_refused():
    model = plane(np.ones(2))
    model.loss_and_gradient = lambda X, y: np.ones_like(X)
    with pytest.raises(TypeError, match="must return a pair"):
        pgd(model, np.eye(2), [0, 1], radius=1)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_distances_and_certificates_hold_in_any_units(scale):
    row = scale * np.array([3.0, 4.0])
    assert_allclose(LinearModel(row).exact_radius([[3, 4]], [1], norm="l2"), 5)
    assert_allclose(adv.lipschitz_bound([[row]]), 7 * scale)
    assert_allclose(adv.class_separation([row, 2 * row], [0, 1], norm="l2").minimum, 5 * scale)
    beside_a_huge_row = adv.class_separation([[0, 0], [3, 4], [0, 1e300]], [0, 1, 1], norm="l2")
    assert_allclose(beside_a_huge_row.distances, [5, 5, 1e300])


@pytest.mark.parametrize("weights", [np.eye(2), 3])
def test_a_lone_matrix_is_not_a_list_of_layers(weights):
    with pytest.raises(TypeError, match="weights must be a list of matrices"):
        adv.lipschitz_bound(weights)
