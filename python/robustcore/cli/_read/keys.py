"""Tell columns of numbers that measure nothing: ids and dates. Name and values must agree."""

import re
from collections.abc import Iterable

import numpy as np

ID, DATE = "an id", "a date"
REASONS = {ID, DATE}

# Names are matched as lower-case words with a space between them.
_ID_NAME = re.compile(
    r"(.* )?(u?id|idx|pk|(user|customer|client|order|item|product|patient|record|row)id)|id .*"
)
# Also the names of nitric oxide, a stock index and an acid, so the values must count off rows.
_COUNTER_NAME = re.compile(r"(.* )?(no|nr|num|number|index|key|serial|\w+id)|row( ?names)?|unnamed")
_DATE_NAME = re.compile(
    r"(?<!to )(?<!per )\b(dates?|datum|fecha|dob|birthday|timestamp|datetime)\b"
)
# Also the names of durations and rates, so the values must be recent and close together.
_TIME_NAME = re.compile(r"(?<!per )\b(day|time|created|updated|\w+date)\b|\b(at|on)$")
_FEWEST_COUNTED = 5
_MOST_YEARS_APART = 10
_DAY, _SECOND = 1 / 365.25, 1 / 365.25 / 86_400
# Ways to write a date as a number: its zero and unit in years, and the years that are believed.
_CALENDARS = (
    (1900, _DAY, 1927, 2064),  # spreadsheets; R's days since 1970 fall within the same numbers
    (0, 1e-4, 1900, 2100),  # 20240131
    *((1970, _SECOND / 1000**k, 1990, 2064) for k in range(4)),  # Unix, from seconds to nanoseconds
)
_RECENT = 1990


def why(name: str, parts: Iterable[np.ndarray]) -> str | None:
    """`parts` gives the column's values in each file, and is read only if the name is telling."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no")).lower()
    words = " ".join(re.findall(r"[^\W\d_]+", spaced))
    is_id, is_counter = _ID_NAME.fullmatch(words), _COUNTER_NAME.fullmatch(words)
    is_date, is_time = _DATE_NAME.search(words), _TIME_NAME.search(words)
    if not (is_id or is_counter or is_date or is_time):
        return None
    columns = [values[np.isfinite(values)] for values in parts]
    if not len(values := np.concatenate([[], *columns])):
        return None
    if (is_id or (is_counter and _count_off(values))) and _tell_rows_apart(values, columns):
        return ID
    if (is_date or is_time) and _are_dates(values, strictly=not is_date):
        return DATE
    return None


def _tell_rows_apart(values: np.ndarray, columns: list[np.ndarray]) -> bool:
    """Dirty tables repeat some rows, and each file may count from 1 again."""
    if (values != np.floor(values)).any():
        return False
    # Beyond 2**53, neighbouring integers have been rounded to one value.
    return 2 * sum(len(np.unique(own)) for own in columns) > len(values) or values.min() > 2**53


def _count_off(values: np.ndarray) -> bool:
    return len(values) >= _FEWEST_COUNTED and 2 * np.sum(np.diff(values) == 1) > len(values)


def _are_dates(values: np.ndarray, strictly: bool) -> bool:
    middle = np.quantile(values, [0.1, 0.9] if strictly else [0.5, 0.5], method="nearest")
    for zero, unit, first, last in _CALENDARS:
        early, late = zero + unit * middle
        if (_RECENT if strictly else first) < early <= late < min(last, early + _MOST_YEARS_APART):
            return True
    return False
