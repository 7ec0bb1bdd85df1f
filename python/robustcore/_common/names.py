"""Older names of arguments, which keep working."""


def tolerance_or_tol(tolerance: float | None, tol: float | None) -> tuple[float | None, str]:
    """The value that the caller gave, if any, and the name under which it came."""
    if tol is None:
        return tolerance, "tolerance"
    if tolerance is not None:
        raise TypeError("tol is another name for tolerance; pass only one of them")
    return tol, "tol"
