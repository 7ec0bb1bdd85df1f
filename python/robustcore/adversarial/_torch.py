"""The adapter for PyTorch modules. PyTorch itself loads only when an adapter is made."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from robustcore._common.checks import Floats, integer
from robustcore._common.extras import needs_extra
from robustcore._input.labelled import class_indices, examples, labels
from robustcore._stored import Stored
from robustcore.adversarial._scores import cross_entropy, per_class, scale_rows

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


def _torch() -> Any:
    with needs_extra("torch"):
        import torch
    return torch


class TorchModel(Stored):
    """A PyTorch module as a model to attack or train. Needs the extra `torch`.

    The module always runs in evaluation mode, on its own device and dtype. Afterwards the mode of
    each submodule, the buffers and the parameters' `grad` are as they were.

    Parameters
    ----------
    module : torch.nn.Module
        Maps a batch to logits: one for each class, or a single one for two classes.
    loss : callable, optional
        `loss(outputs, y)` on tensors, giving one loss for each row. By default, cross-entropy
        with labels 0, 1, ..., computed so that confident rows keep a gradient.
    batch_size : int
        The most rows that the module gets at once.

    Examples
    --------
    >>> import torch
    >>> from robustcore.adversarial import pgd
    >>> module = torch.nn.Linear(2, 1, bias=False)
    >>> module.weight.data = torch.tensor([[3.0, 4.0]])
    >>> pgd(TorchModel(module), [[0, 0]], [0], radius=1, norm="l2").inputs.round(3)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        module: "Module",
        *,
        loss: "Callable[[Tensor, Tensor], Tensor] | None" = None,
        batch_size: int = 256,
    ) -> None:
        if not isinstance(module, _torch().nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
        if loss is not None and not callable(loss):
            raise TypeError(f"loss must be a function of (outputs, y), not {loss!r}")
        self.module = module
        self._loss = loss
        self._batch_size = integer(batch_size, "batch_size", 1)

    def scores(self, X: ArrayLike) -> Floats:
        """The module's outputs."""
        rows = examples(X)
        with self._borrowed(), _torch().no_grad():
            parts = [
                _array(self._outputs(self._tensor(rows[part]))) for part in self._batches(rows)
            ]
        return np.concatenate(parts)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The index of each row's highest logit."""
        return per_class(self.scores(X)).argmax(axis=1)

    def loss_and_gradient(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """Each row's loss, and its gradient in that row."""
        rows = examples(X)
        targets = labels(y, len(rows))
        losses, gradient = np.empty(len(rows)), np.empty(rows.shape)
        with self._borrowed():
            for part in self._batches(rows):
                inputs = self._tensor(rows[part]).requires_grad_()
                losses[part], slope, surrogate = self._forward(inputs, targets[part])
                gradient[part] = scale_rows(slope, _input_gradient(surrogate.sum(), inputs))
        return losses, gradient

    def parameter_gradient(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """The gradient of the mean loss in the parameters that require one, flattened."""
        rows, parameters = examples(X), self._trainable()
        targets = labels(y, len(rows))
        total = np.zeros(sum(parameter.numel() for parameter in parameters))
        with self._borrowed():
            for part in self._batches(rows):
                _, slope, surrogate = self._forward(self._tensor(rows[part]), targets[part])
                pieces = _torch().autograd.grad(
                    surrogate, parameters, surrogate.new_tensor(slope), materialize_grads=True
                )
                total += np.concatenate([_array(piece).ravel() for piece in pieces])
        return total / len(rows)

    def move_parameters(self, step: Floats) -> None:
        """Add `step`, ordered as `parameter_gradient` is, to the parameters."""
        parameters = self._trainable()
        ends = np.cumsum([parameter.numel() for parameter in parameters])
        with _torch().no_grad():
            for parameter, piece in zip(parameters, np.split(step, ends[:-1]), strict=True):
                parameter += parameter.new_tensor(piece).reshape(parameter.shape)

    def vjp(self, X: ArrayLike) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The outputs, and a function that turns a gradient in them into a gradient in `X`.

        This is the form of feature map that `robustcore.poisoning.feature_collision` takes.
        """
        rows = examples(X)

        def pull_back(weights: Floats) -> Floats:
            with self._borrowed():
                inputs = self._tensor(rows).requires_grad_()
                outputs = self._outputs(inputs)
                return _input_gradient((outputs * outputs.new_tensor(weights)).sum(), inputs)

        return self.scores(rows), pull_back

    def _outputs(self, inputs: "Tensor") -> "Tensor":
        outputs = self.module(inputs.clone())  # a first layer may work in place
        if not isinstance(outputs, _torch().Tensor):
            raise TypeError(
                f"module must return a tensor, not {type(outputs).__name__}; "
                "wrap it in a module that picks the logits out"
            )
        # A module that ends in squeeze() drops the batch axis of a single row.
        return outputs[None] if len(inputs) == 1 and outputs.shape[:1] != (1,) else outputs

    def _forward(self, inputs: "Tensor", y: np.ndarray) -> tuple[Floats, Floats, "Tensor"]:
        """Each row's loss, and a slope and a surrogate whose product has the loss's gradient.

        The slope stays in float64, outside the graph, where it cannot underflow.
        """
        outputs = self._outputs(inputs)
        if self._loss is not None:
            dtype = outputs.dtype if y.dtype.kind == "f" else _torch().int64
            losses = self._loss(outputs, _torch().tensor(y.copy(), dtype=dtype).to(outputs.device))
            if losses.shape != y.shape:
                raise ValueError(
                    f"loss must give one value for each row, not shape {tuple(losses.shape)}; "
                    "use reduction='none'"
                )
            return _array(losses), np.ones(len(y)), losses
        if outputs.ndim not in (1, 2):
            raise ValueError(f"module must give a row of logits, not shape {tuple(outputs.shape)}")
        scores = _array(outputs)
        truth = class_indices(y, np.arange(per_class(scores).shape[1]))
        loss, slope, direction = cross_entropy(scores, truth)
        return loss, slope, (outputs * outputs.new_tensor(direction)).reshape(len(y), -1).sum(1)

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        """Evaluation mode with gradients on; modes and buffers are put back afterwards."""
        torch = _torch()
        modes = [(part, part.training) for part in self.module.modules()]
        # Some layers write to their buffers even in evaluation mode, so they get copies.
        buffers = [
            (part, name, buffer)
            for part, _ in modes
            for name, buffer in part.named_buffers(recurse=False, remove_duplicate=False)
        ]
        with torch.inference_mode(False), torch.enable_grad():
            try:
                for part, name, buffer in buffers:
                    setattr(part, name, buffer.clone())
                self.module.eval()
                yield
            finally:
                for part, name, buffer in buffers:
                    setattr(part, name, buffer)
                for part, training in modes:
                    part.training = training

    def _tensor(self, rows: Floats) -> "Tensor":
        torch = _torch()
        held = (*self.module.parameters(), *self.module.buffers())
        like = next((tensor for tensor in held if tensor.is_floating_point()), torch.empty(0))
        return torch.from_numpy(rows.copy()).to(like.device, like.dtype)

    def _batches(self, rows: Floats) -> list[slice]:
        return [slice(k, k + self._batch_size) for k in range(0, len(rows), self._batch_size)]

    def _trainable(self) -> "list[Tensor]":
        parameters = [each for each in self.module.parameters() if each.requires_grad]
        if not parameters:
            raise ValueError("module has no parameter that requires a gradient")
        return parameters


def _array(tensor: "Tensor") -> Floats:
    return tensor.detach().cpu().double().numpy()


def _input_gradient(total: "Tensor", inputs: "Tensor") -> Floats:
    """The gradient in `inputs` alone, so that no parameter's `grad` is touched."""
    gradient = None
    if total.requires_grad:
        (gradient,) = _torch().autograd.grad(total, inputs, allow_unused=True)
    if gradient is None:
        raise ValueError("the module's output is detached from its input, so it has no gradient")
    return _array(gradient)
