"""A stream as arrays and plain values, which is how it is pickled and saved."""

from dataclasses import astuple
from typing import Any

import numpy as np

from robustcore._input.form import Form
from robustcore._running.blocks import Block
from robustcore._running.ledger import Ledger
from robustcore._running.past import Past
from robustcore._running.sift import Crowd
from robustcore._running.stream import Rows, Stream
from robustcore._stored import State
from robustcore._stored.archive import hashable

_FIGURES = ("rows", "weight", "squares", "lumps", "chance", "longest", "kept", "trusted")
_COUNTERS = ("retired", "entered", "next_vote", "unsummarised", "unheard")


def state_of(stream: Stream, form: Form, order: np.ndarray | None = None) -> State:
    """With its columns in this `order`. The summary behind the past is the last of the blocks."""
    ledger, past = stream.ledger, stream.ledger.past
    blocks = ledger.blocks if past is None else [*ledger.blocks, past.block]
    state: State = {
        "form": _plain(form),
        "seen": stream.seen,
        "changes": list(stream.changes),
        "crowd": list(astuple(stream.crowd)),
        "freedom": None if past is None else past.freedom,
        "cells": np.reshape([b.cells for b in blocks], (-1, 5, stream.held.cells.shape[1])),
    }
    state |= {name: getattr(ledger, name) for name in _COUNTERS}
    state |= {name: np.array([getattr(block, name) for block in blocks]) for name in _FIGURES}
    for kind in ("waiting", "held"):
        parts = getattr(stream, kind)._asdict()
        state |= {f"{kind}_{name}": part.copy() for name, part in parts.items()}
    if order is not None:
        state |= {key: state[key][..., order] for key in ("cells", "waiting_cells", "held_cells")}
    return state


def restored(state: State, half_life: float | None) -> tuple[Stream, Form]:
    form = _form(state["form"])
    d, figures = form.table().d, (state[name].tolist() for name in _FIGURES)
    blocks = [Block(*row) for row in zip(state["cells"].copy(), *figures, strict=True)]
    waiting, held = (
        Rows(*(np.array(state[f"{kind}_{name}"]) for name in Rows._fields))
        for kind in ("waiting", "held")
    )
    shapes = state["cells"].shape[1:], waiting.cells.shape[1:], held.cells.shape[1:]
    if shapes != ((5, d), (d,), (d,)) or (state["freedom"] is None) == bool(blocks):
        raise ValueError("its arrays do not fit together")
    past = Past(blocks.pop(), state["freedom"]) if blocks else None
    ledger = Ledger(half_life, blocks, past, *(state[name] for name in _COUNTERS))
    crowd, changes = Crowd(*state["crowd"]), tuple(state["changes"])
    return Stream(ledger, waiting, held, crowd, state["seen"], changes), form


def _plain(form: Form) -> dict[str, Any]:
    if (names := form.names) is not None:
        names = names | {"columns": list(names["columns"]), "fixed": sorted(names["fixed"])}
    return {"shape": form.shape, "dtype": form.dtype, "names": names}


def _form(plain: dict[str, Any]) -> Form:
    if (names := plain["names"]) is not None:
        names = {key: hashable(value) for key, value in names.items()}
        names |= {"columns": list(names["columns"]), "fixed": frozenset(names["fixed"])}
    return Form(tuple(plain["shape"]), plain["dtype"], names=names)
