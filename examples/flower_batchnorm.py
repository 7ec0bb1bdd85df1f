"""A PyTorch model with batch normalisation, trained under Flower while one node attacks.

The run stops half way, and a new strategy resumes it from the files. All nodes are in this process;
in a deployment, `client` is the ClientApp and `serve` is the body of the ServerApp.

    python examples/flower_batchnorm.py      # needs the extras flower, torch and sklearn
"""

import logging
import tempfile
from pathlib import Path

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.supercore.task_identity import TaskIdentity
from sklearn.datasets import load_digits
from torch import nn

from robustcore import Aggregator
from robustcore.flower import RobustFedAvg

NODES, HOSTILE, HELD_OUT = range(1, 9), 3, 400
IMAGES, LABELS = map(torch.tensor, load_digits(return_X_y=True))
IMAGES = IMAGES.float() / 16
client = ClientApp()


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 10))


@client.train()
def train(message: Message, context: Context) -> Message:
    """One pass over the node's images. The hostile node climbs the loss, in longer steps."""
    model, rows = network(), torch.arange(HELD_OUT + context.node_id - 1, len(LABELS), len(NODES))
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    hostile = context.node_id == HOSTILE
    optimiser = torch.optim.SGD(model.parameters(), lr=0.3 if hostile else 0.1, maximize=hostile)
    for batch in rows.split(32):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(IMAGES[batch]), LABELS[batch]).backward()
        optimiser.step()
    metrics = MetricRecord({"num-examples": len(rows)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


class LocalGrid:
    """Stands in for Flower's runtime."""

    def __init__(self) -> None:
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1

    def get_node_ids(self) -> list[int]:
        return list(NODES)

    def send_and_receive(self, messages: list[Message], timeout: float) -> list[Message]:
        contexts = (Context(1, m.metadata.dst_node_id, {}, RecordDict(), {}) for m in messages)
        return list(map(client, messages, contexts))


def accuracy(arrays: ArrayRecord) -> float:
    model = network().eval()
    model.load_state_dict(arrays.to_torch_state_dict())
    return (model(IMAGES[:HELD_OUT]).argmax(1) == LABELS[:HELD_OUT]).float().mean().item()


def serve(grid: LocalGrid, folder: Path, rounds: int) -> None:
    """Train for some rounds, from the checkpoint in `folder` if there is one."""
    strategy, weights = RobustFedAvg(fraction_evaluate=0), network().state_dict()
    if (folder / "aggregator.npz").exists():
        strategy.aggregator = Aggregator.load(folder / "aggregator.npz")
        weights = torch.load(folder / "model.pt")
    arrays = strategy.start(grid, ArrayRecord(weights), num_rounds=rounds).arrays
    torch.save(arrays.to_torch_state_dict(), folder / "model.pt")
    strategy.aggregator.save(folder / "aggregator.npz")

    report = strategy.reports[rounds]
    outliers = {node: report.reasons[node] for node in report.outliers}
    print(f"round {report.round}: {accuracy(arrays):.1%} correct, outliers {outliers}")


def main() -> None:
    logging.getLogger("flwr").setLevel(logging.WARNING)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        serve(LocalGrid(), Path(folder), rounds=10)
        serve(LocalGrid(), Path(folder), rounds=10)


if __name__ == "__main__":
    main()
