"""List the rows of a labelled table, such as embeddings, that do not belong to their class."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustcore._common.checks import integer
from robustcore._common.files import aligned, json_text, printable
from robustcore._mean.account import counted
from robustcore.cli import _read, _row_files
from robustcore.cli._mean_text import remarks
from robustcore.cli._names import listed, only_match, shortened, stem
from robustcore.cli._outputs import Drafts
from robustcore.cli._read import Request, Sheet
from robustcore.cli._read.codes import Codes

# As JSON, R and NumPy write no value. "None" is too often a class.
_NO_LABEL = ("", "null", "NA", "NaN", "nan")
_COLUMNS_SHOWN = 2


@dataclass(frozen=True)
class _Verdicts:
    """For each row. One without a label is not judged, and scores NaN."""

    labels: np.ndarray
    scores: np.ndarray
    reasons: np.ndarray
    #: The class whose mean is nearest, for the rows in `listed`.
    nearest: np.ndarray
    #: The rows to review, the most suspect first.
    listed: np.ndarray


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--label", required=True, metavar="COLUMN", help="the column that holds each row's class")
    _row_files.add_arguments(parser, "write each row's score")
    add("--top", type=int, metavar="N", help="list the N highest scores; by default the suspects")
    add("--json", action="store_true", help="print a JSON object")
    add = parser.add_argument_group("the search").add_argument
    add("--eps", type=float, help="an upper bound on the wrong share of any class, below 0.5")
    add("--seed", type=int, default=0, help="by default 0")
    add("--threads", type=int, metavar="N", help="by default all cores")
    _read.add_arguments(parser)


def run(args: argparse.Namespace) -> str:
    top = None if args.top is None else integer(args.top, "--top")
    _row_files.check(args, args.files)
    sheet = _read.read(args.files, args, Request(args.columns, [*args.exclude, args.label]))
    _row_files.check(args, [part.path for part in sheet.parts])
    name = sheet.labels[only_match(sheet.labels, args.label, "--label")]
    columns = _features(sheet, chosen=bool(args.columns))
    found = _judge(sheet, name, columns, top, args)
    suspects = found.reasons != ""
    with Drafts() as drafts:
        if args.rows:
            scores, flags = map(float, found.scores), map(int, suspects)
            verdicts: dict[str, Any] = {"score": scores, "suspect": flags, "reason": found.reasons}
            _row_files.write_verdicts(drafts.of(args.rows), sheet, verdicts)
        _row_files.write_split(args, drafts, sheet, suspects, {"reason": found.reasons[suspects]})
        report = _report(sheet, name, columns, found)
    return json_text(report) if args.json else "\n".join(_lines(report))


def _features(sheet: Sheet, chosen: bool) -> list[int]:
    """Beside an embedding, a number such as a text's length would swamp every distance."""
    entries = [j for j, name in enumerate(sheet.names) if stem(name) != name]
    if chosen or not entries:
        return list(range(len(sheet.names)))
    sheet.skipped |= {name: "no embedding" for name in sheet.names if stem(name) == name}
    return entries


def _judge(
    sheet: Sheet, name: str, columns: list[int], top: int | None, args: argparse.Namespace
) -> _Verdicts:
    from robustcore.poisoning import find_poison

    labels, codes = np.array(list(sheet.texts(name)), object), Codes(args.missing)
    sizes = Counter(labels)
    classes = sorted(label for label in sizes if label not in _NO_LABEL and label not in codes)
    numbers = {label: k for k, label in enumerate(classes)}
    member = np.array([numbers.get(label, -1) for label in labels])
    judged = np.flatnonzero(member >= 0)
    if len(classes) < 2 or 2 * len(classes) > len(judged):
        raise ValueError(
            f"--label needs two or more classes of several rows each, but {name!r} has "
            f"{counted(len(classes), 'value')} in {counted(len(judged), 'row')}"
        )
    if others := {repr(label): str(size) for label, size in sizes.items() if label not in numbers}:
        sheet.notes.append(f"rows without a label, not judged: {listed(others)}")
    X, member = sheet.X[judged[:, None], columns], member[judged]
    poison = find_poison(X, member, eps=args.eps, seed=args.seed, n_threads=args.threads)
    order = np.argsort(-poison.scores, kind="stable")
    order = order[poison.suspects[order]] if top is None else order[:top]
    scores, (reasons, nearest) = np.full(len(labels), np.nan), np.full((2, len(labels)), "", object)
    scores[judged], reasons[judged] = poison.scores, poison.reasons
    order_whole = order[np.isfinite(X[order]).all(axis=1)]
    closest = _nearest_class(X[order_whole], X[~poison.suspects], member[~poison.suspects])
    nearest[judged[order_whole]] = [classes[k] for k in closest]
    return _Verdicts(labels, scores, reasons, nearest, judged[order])


def _nearest_class(rows: np.ndarray, trusted: np.ndarray, member: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    if not len(rows) or not len(classes := np.unique(member)):
        return np.empty(0, np.intp)
    means = [trusted[member == k].mean(axis=0, dtype=np.float64) for k in classes]
    return classes[cdist(rows, means).argmin(axis=1)]


def _report(sheet: Sheet, name: str, columns: list[int], found: _Verdicts) -> dict[str, Any]:
    suspects, judged = found.reasons != "", ~np.isnan(found.scores)
    review = {
        int(i): {
            "row": int(i),
            "label": found.labels[i],
            "nearest_class": found.nearest[i],
            "reason": found.reasons[i],
            "score": float(found.scores[i]),
            "file": file,
            "cells": {},
        }
        for i, file in zip(found.listed, sheet.files()[found.listed], strict=True)
    }
    for other in (other for other in sheet.labels if other != name):
        for i, cell in enumerate(sheet.texts(other)):
            if i in review:
                review[i]["cells"][other] = cell
    lost = Counter(found.labels[suspects])
    return {
        "n_rows": len(suspects),
        "n_files": len(sheet.parts),
        "n_features": len(columns),
        "suspects": np.flatnonzero(suspects).tolist(),
        "review": list(review.values()),
        "classes": {
            label: {"n_rows": size, "n_suspects": lost[label]}
            for label, size in Counter(found.labels[judged]).items()
        },
        "skipped_columns": sheet.skipped,
        "notes": sheet.notes,
    }


def _lines(report: dict[str, Any]) -> Iterator[str]:
    classes, review = report["classes"], report["review"]
    yield (
        f"{len(report['suspects'])} of {report['n_rows']} rows are suspect, in {len(classes)} "
        f"classes judged by {counted(report['n_features'], 'column')}"
    )
    worst = sorted(classes, key=lambda label: -classes[label]["n_suspects"])
    shares = {k: "{n_suspects} of {n_rows}".format(**classes[k]) for k in worst}
    if report["suspects"]:
        yield printable(f"  {listed({k: shares[k] for k in worst if classes[k]['n_suspects']})}")
    yield from map(printable, remarks(report))
    if not review:
        yield "--top N lists the rows that come closest"
        return
    keys = ["label", "nearest_class", "reason", *["file"] * (report["n_files"] > 1)]
    others = list(review[0]["cells"])[:_COLUMNS_SHOWN]
    table = [["row", "score", *(key.replace("_", " ") for key in keys), *others]]
    for row in review:
        cells = [*(row[key] for key in keys), *(row["cells"][name] for name in others)]
        table.append([str(row["row"]), f"{row['score']:.2f}", *cells])
    yield ""
    yield aligned((map(shortened, cells) for cells in table), text_columns=len(table[0]))
