"""Parse the arguments, run a command, and turn any refusal into one line."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from robustcore import __version__
from robustcore._common.files import printable
from robustcore.cli import _bench, _compare, _labels, _mean, _shift

_COMMANDS = {
    "mean": _mean,
    "compare": _compare,
    "labels": _labels,
    "bench": _bench,
    "shift": _shift,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message} (see {self.prog} --help)")
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``robustcore`` command, and return its exit status.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments; by default those of the process.

    Examples
    --------
    >>> main(["bench", "--list"])
    estimators: auto filter que ...
    0
    """
    parser = _Parser(prog="robustcore", description="The mean of data with wrong or hostile rows.")
    parser.add_argument("--version", action="version", version=f"robustcore {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        about = module.__doc__
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(_with_codes_attached(sys.argv[1:] if argv is None else argv))

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
            if (text := args.run(args)) is not None:
                print(text, flush=True)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, TypeError, ArithmeticError, ImportError, MemoryError) as error:
        _say("error", str(error) or type(error).__name__)
    else:
        return 0
    return 1


def _with_codes_attached(argv: Sequence[str]) -> list[str]:
    """argparse would take the codes in ``--missing -999,-200`` for an option."""
    words: list[str] = []
    for word in argv:
        if words[-1:] == ["--missing"] and not word.startswith("--"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _say(kind: str, message: str) -> None:
    print(f"robustcore: {kind}: {printable(message)}", file=sys.stderr)
