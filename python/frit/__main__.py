"""`python -m frit`: runs an unchanged script with frit as its `numpy`, or one of the `frit` command's commands."""

import argparse
import contextlib
import os
import runpy
import sys
import traceback

from . import _frit, _profile, _substitution

_COMMANDS = ("devices", "check", "cache")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m frit",
        usage="%(prog)s [--profile] (script | -m module) [arguments]\n       %(prog)s (devices | check | cache) [-h]",
        description="Runs a program with frit as the numpy of its own files. Installed libraries keep the real one.",
        allow_abbrev=False,
    )
    parser.add_argument("--profile", action="store_true", help="then print where the time went, by source line")
    parser.add_argument("-m", action="store_true", dest="is_module", help="run a module, as python -m does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script or the module, and its arguments")
    return parser


def _run(target: str, is_module: bool) -> None:
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except Exception as error:
        # The traceback starts in the program, as it would without us.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__spec__") in (__spec__, runpy.__spec__):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


def main() -> None:
    """Does what the command line says."""
    if sys.argv[1:] and sys.argv[1] in _COMMANDS:
        sys.exit(_frit.command(["frit", *sys.argv[1:]]))
    parser = _parser()
    options = parser.parse_args()
    if not options.program:
        parser.error("name a script, a module or a command")
    target = options.program[0]
    if not options.is_module and not os.path.exists(target):
        parser.error(f"there is no file {target!r}")
    folder = os.getcwd() if options.is_module else os.path.dirname(os.path.realpath(target))
    if not sys.flags.safe_path:
        sys.path[0] = folder
    sys.argv = options.program
    _substitution.install(folder, target.partition(".")[0] if options.is_module else None)
    with _profile.printed() if options.profile else contextlib.nullcontext():
        _run(target, options.is_module)


if __name__ == "__main__":
    main()
