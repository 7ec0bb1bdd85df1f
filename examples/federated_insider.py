"""What attackers achieve who know `Aggregator`'s rule and stay just inside it.

In the training of federated_digits.py, they see the honest changes and hold a copy of the server's
aggregator, seed and memory included. In each round they try pushes of several lengths on that copy,
and send the one that moves the result furthest without earning them a charge.

    python examples/federated_insider.py [--seeds 5] [--sampled 20]
"""

import copy
from collections.abc import Callable

import numpy as np
from federated_digits import ATTACKS, CONCENTRATION, RULES, Attack, Round, parse_options, train
from numpy.linalg import norm

# In median distances of the honest changes from their mean.
LENGTHS = (0, 0.25, 0.5, 1, 2, 4, 8)
# Enough scatter not to pass for copies, in the same unit.
SCATTER = 0.1
# These reasons bound a client's weight in one round. The others lead to its removal.
NO_CHARGE = ("trusted", "far", "copy")

# The direction in which to push.
Aim = Callable[[Round], np.ndarray]
AIMS: dict[str, Aim] = {
    "undo the training": lambda now: -now.honest.mean(axis=0),
    "flip the labels": lambda now: now.trained(lambda labels: 9 - labels).mean(axis=0),
    "read 3 as 8": lambda now: (now.trained(lambda y: np.where(y == 3, 8, y)) - now.own).mean(0),
}


def insider(aim: Aim, seed: int) -> Attack:
    rng = np.random.default_rng(seed)

    def attack(now: Round) -> np.ndarray:
        centre, direction = now.honest.mean(axis=0), aim(now)
        unit = np.median(norm(now.honest - centre, axis=1))
        direction = direction / (norm(direction) or 1)
        hostile = now.clients[: -len(now.honest)]
        scatter = rng.normal(0, SCATTER / np.sqrt(len(centre)), (len(hostile), len(centre)))

        def merit(changes: np.ndarray) -> tuple[float, float]:
            updates = dict(zip(now.clients, [*changes, *now.honest], strict=True))
            result, report = copy.deepcopy(now.rule)(updates, return_report=True)
            charged = [name for name in hostile if not report.reasons[name].startswith(NO_CHARGE)]
            return -sum(1 - report.weights[name] for name in charged), result @ direction

        return max((centre + unit * (size * direction + scatter) for size in LENGTHS), key=merit)

    return attack


def main() -> None:
    options = parse_options(__doc__)
    print(f"{'classes':10}{'aim':20}{'all digits':>12}{'threes':>12}{'nines':>12}")
    for split in CONCENTRATION:
        for name in "none", *AIMS:
            runs = []
            for seed in range(options.seeds):
                attack = ATTACKS[name] if name == "none" else insider(AIMS[name], seed)
                runs.append(train(RULES["Aggregator"](), attack, split, seed, options.sampled))
            by_digit = np.mean(runs, axis=0)
            cells = "".join(f"{cell:12.1f}" for cell in (by_digit.mean(), *by_digit[[3, 9]]))
            print(f"{split:10}{name:20}{cells}", flush=True)


if __name__ == "__main__":
    main()
