"""Fit the line between models' accuracies on original and on shifted data."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from robustcore._common.files import aligned, json_text
from robustcore.cli import _read
from robustcore.cli._names import shortened
from robustcore.cli._outputs import check_outputs, saved_figure
from robustcore.cli._read import Sheet, keys

_FITTED = ("slope", "intercept", "r2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a row per model: accuracy on original, then on shifted data")
    add("--percent", action="store_true", help="the accuracies run to 100, not to 1")
    add("--scale", choices=("probit", "logit", "linear"), default="probit", help="of both axes")
    add("--confidence", type=float, default=0.95, help="of the intervals; by default 0.95")
    add("--predict", type=float, nargs="+", default=[], metavar="ACCURACY", help="for a new model")
    add("--seed", type=int, default=0, help="of the bootstrap; by default 0")
    add("--json", action="store_true", help="print a JSON object")
    add("--plot", metavar="OUT.png", help="draw the models and the line")
    _read.add_arguments(parser)


def run(args: argparse.Namespace) -> str:
    from robustcore.shift import fit_line

    check_outputs([args.file], plot=args.plot)
    sheet = _read.read([args.file], args)
    whole = 100 if args.percent else 1
    models = _models(sheet)
    inside, outside = _accuracies(sheet, models, whole).T
    line = fit_line(inside, outside, scale=args.scale, confidence=args.confidence, seed=args.seed)
    if not all(0 <= accuracy <= whole for accuracy in args.predict):
        raise ValueError(f"--predict takes accuracies from 0 to {whole}")

    report: dict[str, Any] = {"columns": sheet.names, "scale": line.scale}
    for key in (*_FITTED, *(f"{name}_interval" for name in _FITTED), "confidence"):
        report[key] = getattr(line, key)
    report["models"] = [
        {"model": name, "original": x, "shifted": y, "effective_robustness": gain * whole}
        for name, (x, y), gain in zip(
            models, sheet.X.tolist(), line.effective_robustness, strict=True
        )
    ]
    report["predictions"] = [
        {"original": x, "shifted": whole * y, "low": whole * low, "high": whole * high}
        for x in args.predict
        for y, low, high in [line.predict(x / whole)]
    ]
    report["notes"] = sheet.notes
    if args.plot:
        from robustcore import plot

        with saved_figure(args.plot, panels=1) as figure:
            plot.accuracy_line(line, ax=figure.subplots())
    return json_text(report) if args.json else "\n".join(_lines(report))


def _models(sheet: Sheet) -> list[str]:
    """A name says more than an id."""
    names = sorted(sheet.labels, key=lambda name: sheet.skipped.get(name) in keys.REASONS)
    return list(sheet.texts(names[0]) if names else map(str, range(len(sheet.X))))


def _accuracies(sheet: Sheet, models: list[str], whole: int) -> np.ndarray:
    if len(sheet.names) != 2:
        raise ValueError(
            f"two columns of numbers are needed, not {len(sheet.names)} "
            f"({', '.join(sheet.names[:8])}); choose them with --columns ORIGINAL,SHIFTED"
        )
    valid = (sheet.X >= 0) & (whole >= sheet.X)
    if not valid.all():
        i, j = np.argwhere(~valid)[0]
        if np.isnan(sheet.X[i, j]):
            raise ValueError(f"model {models[i]} has no value in column {sheet.names[j]!r}")
        hint = "; for percentages pass --percent" if whole < sheet.X[i, j] <= 100 else ""
        raise ValueError(
            f"model {models[i]} has {sheet.X[i, j]:g} in column {sheet.names[j]!r}, which is not "
            f"an accuracy from 0 to {whole}{hint}"
        )
    if whole == 100 and (sheet.X <= 1).all():
        warnings.warn("no accuracy is above 1%; for fractions leave out --percent", stacklevel=1)
    return sheet.X.astype(np.float64) / whole


def _lines(report: dict[str, Any]) -> Iterator[str]:
    original, shifted = map(shortened, report["columns"])
    level = f"{100 * report['confidence']:g}% interval"
    fitted = [
        (key, f"{report[key]:.4f}", "{:.4f} to {:.4f}".format(*report[f"{key}_interval"]))
        for key in _FITTED
    ]
    yield aligned([(f"{report['scale']} line", "estimate", level), *fitted])
    yield ""
    models = [
        (m["model"], f"{m['original']:g}", f"{m['shifted']:g}", f"{m['effective_robustness']:+.4f}")
        for m in report["models"]
    ]
    yield aligned([("model", original, shifted, "effective robustness"), *models])
    for p in report["predictions"]:
        yield "At {original:g}, expect {shifted:.4g} ({} {low:.4g} to {high:.4g})".format(
            level, **p
        )
    yield from (f"Note: {note}" for note in report["notes"])
