"""What attacks and training ask of a model."""

from typing import Protocol

import numpy as np

from robustcore._common.checks import Floats


class Model(Protocol):
    """All that an attack needs. A row's loss must depend on that row alone."""

    def loss_and_gradient(self, X: Floats, y: np.ndarray, /) -> tuple[Floats, Floats]:
        """Each row's loss, and its gradient in that row, shaped like `X`."""
        ...


class Classifier(Model, Protocol):
    """A model whose accuracy can be measured."""

    def predict(self, X: Floats, /) -> np.ndarray:
        """Each row's predicted label."""
        ...


class Trainable(Classifier, Protocol):
    """A classifier that can be trained. Training works on a `copy.deepcopy` of it."""

    def parameter_gradient(self, X: Floats, y: np.ndarray, /) -> Floats:
        """The gradient of the mean loss in the parameters, as one flat vector."""
        ...

    def move_parameters(self, step: Floats, /) -> None:
        """Add `step`, ordered as `parameter_gradient` is, to the parameters."""
        ...


def require(model: object, *methods: str) -> None:
    """Refuse a model that lacks one of `methods`, and say how to adapt it."""
    for method in methods:
        if not callable(getattr(model, method, None)):
            raise TypeError(
                f"model, a {type(model).__name__}, has no method {method}; wrap a scikit-learn "
                "linear classifier in LinearModel.from_sklearn, or a PyTorch module in TorchModel"
            )
