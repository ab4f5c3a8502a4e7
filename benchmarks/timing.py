"""Timing several things in turns, so that all see the same machine, and printing tables."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import frit
import numpy as np
from numpy.typing import NDArray
from workloads import Input

SAMPLES = 7
# A call that takes longer than this is timed in only `SLOW_SAMPLES` of the turns.
SLOW_SECONDS, SLOW_SAMPLES = 0.5, 3
# A sample has as many calls as take about this long.
SAMPLE_SECONDS = 0.01
# Libraries keep their threads spinning for a while, which would count against the next one.
SETTLING_SECONDS = 0.02

# Makes one call, and waits for its result.
Task = tuple[Callable[[], Any], Callable[[Any], Any]]


def made(inputs: Iterable[Input]) -> list[NDArray[Any]]:
    rng = np.random.default_rng(0)
    return [
        rng.integers(int(x.low), int(x.high), x.shape, np.dtype(x.dtype))
        if x.dtype[0] == "i"
        else rng.random(x.shape, np.dtype(x.dtype)) * (x.high - x.low) + x.low
        for x in inputs
    ]


def seconds(task: Task, calls: int = 1) -> float:
    call, wait = task
    start = time.perf_counter()
    for _ in range(calls):
        result = call()
    wait(result)
    return (time.perf_counter() - start) / calls


def medians(tasks: Mapping[str, Task], settle: bool = True, sample_seconds: float = SAMPLE_SECONDS) -> dict[str, float]:
    """Each task's median time for a warm call."""
    firsts = {name: seconds(task) for name, task in tasks.items()}
    firsts = {
        name: first if first > SLOW_SECONDS else min(first, seconds(tasks[name])) for name, first in firsts.items()
    }
    calls = {name: max(1, int(sample_seconds / first)) for name, first in firsts.items()}
    samples: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(SAMPLES):
        for name, task in tasks.items():
            if len(samples[name]) >= SLOW_SAMPLES and min(samples[name]) > SLOW_SECONDS:
                continue
            time.sleep(SETTLING_SECONDS * settle)
            if (samples[name] or [firsts[name]])[0] < 0.2:
                seconds(task, calls[name] + 1)
            samples[name].append(seconds(task, calls[name]))
    return {name: statistics.median(each) for name, each in samples.items()}


def frit_task(device: frit.Device, make: Callable[[], Any]) -> Task:
    def call() -> Any:
        frit.eval(result := make())
        return result

    return call, lambda _: device.synchronize()


def copy_task(device: frit.Device) -> tuple[Task, int]:
    """A plain copy that is far larger than the caches, and the bytes that it reads and writes."""
    frit.eval(source := frit.arange(1 << (25 if device.name.startswith("host") else 27), dtype="i4", device=device))
    return frit_task(device, lambda: +source), 2 * source.nbytes


def figure(value: float) -> str:
    """Three digits, without an exponent."""
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-")


def row(*cells: object) -> str:
    return "| " + " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def header(*names: str) -> str:
    return row(*names) + "\n|---|" + "--:|" * (len(names) - 1)
