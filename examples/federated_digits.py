"""Federated training while a fifth of the clients attack.

Twenty clients train a network with one hidden layer on scikit-learn's digits. In each round, half
of them take a few steps on their own images and send the change. The table gives the percent of
held-out images that are read correctly: of the nines alone, where two clients hold them all.

    python examples/federated_digits.py [--seeds 5] [--sampled 20]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_digits

import robustcore

CLIENTS, HOSTILE, SAMPLED, IMAGES_EACH = 20, 4, 10, 60
ROUNDS, LOCAL_STEPS, BATCH, RATE = 100, 3, 32, 0.4
SHAPES = [(64, 32), (1, 32), (32, 10), (1, 10)]
# Of the Dirichlet distribution from which each client's class shares are drawn.
CONCENTRATION = {"even": 100, "uneven": 0.5, "lopsided": 0.1, "rare": 100}

Rule = Callable[[dict[int, np.ndarray]], np.ndarray]
RULES: dict[str, Callable[[], Rule]] = {
    "honest only": lambda: (
        lambda changes: np.mean([changes[i] for i in changes if i >= HOSTILE], 0)
    ),
    "mean": lambda: lambda changes: np.mean(list(changes.values()), axis=0),
    "median": lambda: lambda changes: np.median(list(changes.values()), axis=0),
    "aggregate": lambda: lambda changes: robustcore.aggregate(changes.values()),
    "Aggregator": lambda: robustcore.Aggregator(seed=0),
}


@dataclass
class Round:
    """What the hostile clients know. They come first in `clients`."""

    number: int
    clients: list[int]
    rule: Rule
    honest: np.ndarray
    #: The hostile clients' changes, had they trained with their labels passed through a function.
    trained: Callable[[Callable[[np.ndarray], np.ndarray]], np.ndarray]

    @property
    def own(self) -> np.ndarray:
        return self.trained(lambda labels: labels)


Attack = Callable[[Round], np.ndarray]
ATTACKS: dict[str, Attack] = {
    "none": lambda now: now.own,
    "flipped labels": lambda now: now.trained(lambda labels: 9 - labels),
    "flipped sign": lambda now: -now.own,
    "a little is enough": lambda now: now.honest.mean(axis=0) - 1.5 * now.honest.std(axis=0),
    "inner product": lambda now: -5 * now.honest.mean(axis=0),
    "sleeper": lambda now: now.own * (1 if now.number < 0.8 * ROUNDS else -10),
}


def layers(models: np.ndarray) -> list[np.ndarray]:
    """The weights and biases within each row of `models`."""
    parts = np.split(models, np.cumsum([a * b for a, b in SHAPES[:-1]]), axis=1)
    return [part.reshape(-1, *shape) for part, shape in zip(parts, SHAPES, strict=True)]


def forward(models: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, first_bias, second, second_bias = layers(models)
    hidden = np.maximum(images @ first + first_bias, 0)
    return hidden, hidden @ second + second_bias


def gradients(models: np.ndarray, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of the cross-entropy, for each client's model on its own batch."""
    hidden, scores = forward(models, images)
    outer = (softmax(scores, axis=-1) - np.eye(10)[labels]) / labels.shape[1]
    inner = outer @ layers(models)[2].swapaxes(1, 2) * (hidden > 0)
    parts = images.swapaxes(1, 2) @ inner, inner.sum(1), hidden.swapaxes(1, 2) @ outer, outer.sum(1)
    return np.hstack([part.reshape(len(models), -1) for part in parts])


def local_changes(model: np.ndarray, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`labels` has axes for steps, clients and the batch."""
    local = np.tile(model, (labels.shape[1], 1))
    for batch in zip(images, labels, strict=True):
        local -= RATE * gradients(local, *batch)
    return local - model


@cache
def digits() -> tuple[np.ndarray, np.ndarray]:
    images, labels = load_digits(return_X_y=True)
    return (images - images.mean(axis=0)) / 16, labels


def deal(labels: np.ndarray, split: str, rng: np.random.Generator) -> np.ndarray:
    """Each client's images. The hostile clients come first."""
    tastes = rng.dirichlet([CONCENTRATION[split]] * 10, CLIENTS)
    if split == "rare":
        tastes[:-2, 9], tastes[-2:, 9] = 0, 3
    odds = tastes[:, labels]
    return np.array([rng.choice(len(labels), IMAGES_EACH, p=row / row.sum()) for row in odds])


def train(rule: Rule, attack: Attack, split: str, seed: int, sampled: int = SAMPLED) -> np.ndarray:
    """For each digit, the percent read correctly. One seed gives every rule the same batches."""
    rng, (images, labels) = np.random.default_rng(seed), digits()
    seen, held_out = np.split(rng.permutation(len(labels)), [CLIENTS * IMAGES_EACH])
    hands = seen[deal(labels[seen], split, rng)]

    model = rng.normal(0, 0.15, sum(a * b for a, b in SHAPES))
    for number in range(ROUNDS):
        clients = sorted(rng.permutation(CLIENTS)[:sampled].tolist())
        batches = rng.permuted(np.tile(hands[clients], (LOCAL_STEPS, 1, 1)), axis=2)[..., :BATCH]
        changes = local_changes(model, images[batches], labels[batches])
        if hostile := np.searchsorted(clients, HOSTILE):

            def trained(relabel, model=model, own=batches[:, :hostile]):
                return local_changes(model, images[own], relabel(labels[own]))

            changes[:hostile] = attack(Round(number, clients, rule, changes[hostile:], trained))
        model += rule(dict(zip(clients, changes, strict=True)))
    correct = forward(model[None], images[held_out])[1][0].argmax(axis=1) == labels[held_out]
    return 100 * np.bincount(labels[held_out], correct) / np.bincount(labels[held_out])


def parse_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1, help="runs averaged in each cell")
    sizes = range(HOSTILE + 1, CLIENTS + 1)
    parser.add_argument("--sampled", type=int, default=SAMPLED, choices=sizes, help="in a round")
    return parser.parse_args()


def main() -> None:
    options = parse_options(__doc__)

    def score(rule: str, attack: str, split: str, seed: int) -> float:
        by_digit = train(RULES[rule](), ATTACKS[attack], split, seed, options.sampled)
        return by_digit[9] if split == "rare" else by_digit.mean()

    print(f"{'classes':10}{'attack':20}" + "".join(f"{rule:>12}" for rule in RULES))
    for split in CONCENTRATION:
        for attack in ATTACKS:
            runs = [[score(r, attack, split, seed) for r in RULES] for seed in range(options.seeds)]
            cells = "".join(f"{cell:12.1f}" for cell in np.mean(runs, axis=0))
            print(f"{split:10}{attack:20}{cells}", flush=True)


if __name__ == "__main__":
    main()
