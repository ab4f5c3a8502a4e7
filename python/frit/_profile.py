"""Sums a trace by source line, as a table."""

import contextlib
import json
import linecache
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from . import _frit

_MOST_ROWS = 30
_MOST_PLACEMENTS = 10
_LONGEST_SOURCE = 60
# The counts, by the kind of event that each counts.
_COUNTS = {"kernel": "kernels", "compile": "compiles", "fallback": "fallbacks", "shared": "shared"}
_COLUMNS = ("ms", "kernels", "compiles", "MB moved", "fallbacks", "shared")

Totals = dict[str, defaultdict[str, float]]


def _events(path: str) -> Iterator[Any]:
    """Each has a line of the file to itself, so a long trace needn't fit in memory."""
    with open(path, encoding="utf-8") as file:
        yield from (json.loads(line.rstrip(",\n")) for line in file if '"cat"' in line)


def _totals(events: Iterable[Any]) -> Totals:
    totals: Totals = defaultdict(lambda: defaultdict(float))
    for event in events:
        kind, details = event["cat"], event["args"]
        for line, share in (details.get("lines") or {details.get("line", "elsewhere"): 1}).items():
            own = totals[line]
            own["ms"] += share * event["dur"] / 1e3
            if kind in _COUNTS:
                own[_COUNTS[kind]] += 1
            elif kind == "copy" and not details["device"].startswith("host"):
                own["MB moved"] += share * details["bytes"] / 1e6
    return totals


def _described(line: str) -> str:
    file, _, number = line.rpartition(":")
    if not number.isdigit():
        return line
    source = linecache.getline(file, int(number)).strip()
    source = source if len(source) <= _LONGEST_SOURCE else source[: _LONGEST_SOURCE - 3] + "..."
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{number}  {source}"


def _table(totals: Totals, seconds: float) -> str:
    def cell(column: str, value: float) -> str:
        return ("" if not value else f"{value:.1f}" if column in ("ms", "MB moved") else f"{value:.0f}").rjust(10)

    lines = sorted(totals, key=lambda line: -totals[line]["ms"])
    rows = ["".join(cell(name, totals[line][name]) for name in _COLUMNS) + "  " + _described(line) for line in lines]
    if len(rows) > _MOST_ROWS:
        rows[_MOST_ROWS:] = [f"and {len(rows) - _MOST_ROWS} lines with less"]
    listed = sum(own["ms"] for own in totals.values())
    summary = f"frit: {listed:.1f} ms of {seconds * 1e3:.1f} ms went to kernels, plans, compiles, copies and fallbacks"
    return "\n".join([summary, "".join(name.rjust(10) for name in _COLUMNS) + "  line", *rows])


def _placements(events: Iterable[Any]) -> list[str]:
    """Where an automatic device ran the work of each line, and why. A line's last word counts."""
    told = {event["args"].get("line", "elsewhere"): event["name"] for event in events if event["cat"] == "placement"}
    return [f"{_described(line)}\n    ran {reason}" for line, reason in list(told.items())[-_MOST_PLACEMENTS:]]


@contextlib.contextmanager
def printed() -> Iterator[None]:
    """Traces what runs inside, to the file of `FRIT_PROFILE` if that is set, and prints the table however it ends."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.abspath(os.environ.get("FRIT_PROFILE") or os.path.join(folder, "trace.json"))
        _frit.set_profile(path)
        start = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - start
            _frit.set_profile(None)
            sys.stdout.flush()
            print(_table(_totals(_events(path)), seconds), *_placements(_events(path)), sep="\n", file=sys.stderr)
