"""CVXPY, and the one way in which it is called."""

import warnings

from robustcore._common.extras import needs_extra

with needs_extra("sos"):
    import cvxpy as cp

__all__ = ["cp", "solve"]

# SCS catches Ctrl-C itself, and ends with this status.
_INTERRUPTED = -5


def solve(problem: cp.Problem, solver: str, **options: object) -> None:
    """Solve `problem`, roughly if need be: callers certify the answer for themselves."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=options)
        found = chain.solve_via_data(problem, data, warm_start=True, solver_opts=options)
        if solver == "SCS" and found["info"]["status_val"] == _INTERRUPTED:
            raise KeyboardInterrupt
        problem.unpack_results(found, chain, inverse)
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        raise cp.SolverError(f"the semidefinite solver ended with status {problem.status!r}")
