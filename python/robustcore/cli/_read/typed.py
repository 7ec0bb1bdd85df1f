"""Give a column of text the narrowest type that loses nothing, for formats that have types."""

from contextlib import suppress

import numpy as np

from robustcore.cli._read.arrow import found_in, pa, pc
from robustcore.cli._read.cells import Cells, Kind


def typed(cells: Cells, rows: np.ndarray, j: int, is_used: bool) -> pa.Array:
    """In a column that `is_used` as numbers, a word has been taken as missing."""
    raw, kinds = cells.raw_column(j, rows), cells.kinds[rows, j]
    is_number = kinds == Kind.NUMBER
    has_words = (kinds > Kind.NUMBER).any() or cells.ambiguous[rows, j].any()
    if is_used or (is_number.any() and not has_words):
        digits = pc.if_else(is_number, pc.utf8_trim_whitespace(raw), None)
        values = pa.array(cells.values[rows, j], mask=~is_number)
        if (numbers := _numbers(digits, values, is_used)) is not None:
            return numbers
    text = pc.if_else(kinds == Kind.BLANK, None, raw).cast(pa.string())
    # Only a workbook has dates of its own, and they reach the grid in ISO form.
    if cells.delimiter is None and text.null_count < len(text):
        for kind in (pa.date32(), pa.timestamp("us")):
            with suppress(pa.ArrowInvalid):
                return text.cast(kind)
    return text if text.null_count < len(text) else pa.nulls(len(text))


def _numbers(digits: pa.Array, values: pa.Array, is_used: bool) -> pa.Array | None:
    """None where the spelling matters, as in a postcode, a phone number or a very long id."""
    present = digits.drop_null()
    if not len(present):
        return pa.nulls(len(digits))
    if found_in(present, "^(true|false)$").all():
        return values.cast(pa.bool_())
    if found_in(present, r"^0\d+$" if is_used else r"^[0+]\d+$").any():
        return None
    if found_in(present, r"^-?\d+$").all():
        with suppress(pa.ArrowInvalid):
            return digits.cast(pa.int64())
        return None
    return values
