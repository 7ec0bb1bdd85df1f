"""Many classes, spread so unevenly that honest updates are nearly at right angles."""

import numpy as np
import pytest
from scipy.special import softmax

from robustcore import Aggregator

pytestmark = pytest.mark.filterwarnings("error")

CLASSES, FEATURES, CLIENTS, HOSTILE = 40, 100, 15, 3


def train(attack, seed, transposed=False, trusted=False):
    """The last report of softmax regression on Gaussian classes."""
    rng, aggregator = np.random.default_rng(seed), Aggregator(seed=seed)
    y = np.arange(2000) % CLASSES
    X = (rng.normal(size=(CLASSES, FEATURES))[y] + rng.normal(size=(len(y), FEATURES))) / 14
    odds = rng.dirichlet(np.full(CLIENTS, 0.3), CLASSES)
    owner = np.array([rng.choice(CLIENTS, p=odds[label]) for label in y])
    model = np.zeros((FEATURES, CLASSES))

    def change(rows, lie=None):
        told = np.eye(CLASSES)[(y[rows] + (lie == "labels")) % CLASSES]
        step = 20 * X[rows].T @ (told - softmax(X[rows] @ model, axis=1)) / len(told)
        return (step.T if transposed else step) * (-3 if lie == "sign" else 1)

    for _ in range(12):
        updates = {i: change(owner == i, i < HOSTILE and attack) for i in range(CLIENTS)}
        reference = change(slice(2 * CLASSES)) if trusted else None
        step, report = aggregator(updates, reference=reference, return_report=True)
        model += step.T if transposed else step
    return report


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"transposed": True}, {"trusted": True}])
def test_flipped_labels_show_in_the_rows_of_the_last_layer(options, seed):
    report = train("labels", seed, **options)
    assert report.outliers == list(range(HOSTILE))
    assert {report.reasons[i] for i in report.outliers} == {"mislabelled"}


@pytest.mark.parametrize("seed", range(3))
def test_flipped_signs_go_and_honest_clients_stay(seed):
    assert train("sign", seed).outliers == list(range(HOSTILE))
    assert train(None, seed).outliers == train(None, seed, trusted=True).outliers == []
