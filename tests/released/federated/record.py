"""Store a training run half way with the installed release: ``python record.py NAME EPS``."""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

NODES = range(1, 7)


def changes(model, number):
    """Node 1 flips the sign of its step."""
    steps = (np.random.default_rng(number).normal(1, 0.3, (len(NODES), 100)) - model) / 20
    return {node: -step if node == 1 else step for node, step in zip(NODES, steps, strict=True)}


def run(strategy, model, numbers):
    """The model after these rounds under Flower."""
    from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict

    number = iter(np.repeat(numbers, len(NODES)))

    def answer(message):
        w = message.content["arrays"]["w"].numpy()
        w = w + changes(w, next(number))[message.metadata.dst_node_id]
        body = {"a": ArrayRecord({"w": Array(w)}), "m": MetricRecord({"num-examples": 5})}
        return Message(RecordDict(body), reply_to=message)

    grid = SimpleNamespace(
        get_node_ids=lambda: NODES,
        send_and_receive=lambda messages, timeout: list(map(answer, messages)),
    )
    start = ArrayRecord({"w": Array(model)})
    return strategy.start(grid, start, num_rounds=len(numbers)).arrays["w"].numpy()


if __name__ == "__main__":
    from flwr.supercore.task_identity import TaskIdentity

    from robustcore.flower import RobustFedAvg

    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    name, eps = sys.argv[1], float(sys.argv[2])
    strategy = RobustFedAvg(count_cap=3, eps=eps, seed=9, fraction_evaluate=0)
    model = run(strategy, np.zeros(100), range(10))
    Path(f"{name}.pickle").write_bytes(pickle.dumps((strategy, model)))
    if aggregator := getattr(strategy, "aggregator", None):
        aggregator.save(f"{name}.npz")
        np.savez(f"{name}-models.npz", before=model, after=run(strategy, model, range(10, 13)))
