"""Copies between the host and a CUDA GPU beside CuPy's, and a stream of batches on three queues."""

import importlib
from collections import deque
from collections.abc import Callable
from typing import Any

import frit
import numpy as np
from timing import Task, header, medians, row

COPY_BYTES = 256 << 20
BATCH_BYTES, BATCHES = 64 << 20, 32
# The results that are on their way while the next batch is queued.
IN_FLIGHT = 3

host, gpu = frit.Device("host"), frit.Device("cuda")


def waited(call: Callable[[], Any]) -> Task:
    return call, lambda _: None


def on_host(size: int) -> frit.ndarray:
    frit.eval(x := frit.arange(size // 4, dtype="f4", device=host) % 1000)
    return x


def copies() -> None:
    cupy, cupyx = importlib.import_module("cupy"), importlib.import_module("cupyx")
    ours = on_host(COPY_BYTES)
    plain = np.array(on_host(COPY_BYTES))
    pinned = cupyx.empty_like_pinned(plain)
    ours_there, theirs_there = ours.to_device(gpu), cupy.asarray(plain)
    np.testing.assert_array_equal(frit.to_numpy(ours_there), plain)

    def sent(send: Callable[[], Any], wait: Callable[[], Any]) -> Task:
        return waited(lambda: (send(), wait()))

    wait = cupy.cuda.Device().synchronize
    pairs = {
        "in, from frit's array; the peer's is pinned": (
            sent(lambda: ours.to_device(gpu), gpu.synchronize),
            sent(lambda: theirs_there.set(pinned), wait),
        ),
        "out, to frit's array; the peer's is pinned": (
            waited(lambda: frit.eval(ours_there.to_device(host))),
            waited(lambda: theirs_there.get(out=pinned)),
        ),
        "in, from NumPy's array": (
            sent(lambda: frit.asarray(plain, device=gpu), gpu.synchronize),
            sent(lambda: cupy.asarray(plain), wait),
        ),
        "out, to a new array of NumPy's": (waited(lambda: frit.to_numpy(ours_there)), waited(theirs_there.get)),
    }
    print(header("256 MiB", "frit, ms", "CuPy, ms", "ratio"))
    for name, (frits, cupys) in pairs.items():
        times = medians({"frit": frits, "CuPy": cupys})
        print(row(name, times["frit"] * 1e3, times["CuPy"] * 1e3, times["CuPy"] / times["frit"]), flush=True)


def work(x: frit.ndarray, rounds: int) -> frit.ndarray:
    for _ in range(rounds):
        frit.eval(x := frit.sin(x) + 1)
    return x


def stream(batches: list[frit.ndarray], queues: list[frit.Device], rounds: int) -> frit.ndarray:
    inward, compute, outward = queues
    arriving: deque[frit.ndarray] = deque()
    for nth in range(BATCHES):
        x = batches[nth % len(batches)].to_device(inward).to_device(compute)
        arriving.append(work(x, rounds).to_device(outward).to_device(host))
        if len(arriving) > IN_FLIGHT:
            frit.eval(arriving.popleft())
    frit.eval(*arriving)
    return arriving[-1]


def overlap(rounds: int) -> None:
    batches = [on_host(BATCH_BYTES) for _ in range(4)]
    there = batches[0].to_device(gpu)
    queues = [gpu.new_queue() for _ in range(3)]
    np.testing.assert_array_equal(stream(batches, queues, rounds).to_numpy(), work(there, rounds).to_numpy())

    def alone(stage: Callable[[], Any]) -> Task:
        def call() -> None:
            frit.eval(*deque((stage() for _ in range(BATCHES)), IN_FLIGHT))
            gpu.synchronize()

        return waited(call)

    stages = {
        "in": alone(lambda: batches[0].to_device(gpu)),
        "compute": alone(lambda: work(there, rounds)),
        "out": alone(lambda: there.to_device(host)),
    }
    whole = {
        "one": waited(lambda: stream(batches, [gpu] * 3, rounds)),
        "three": waited(lambda: stream(batches, queues, rounds)),
    }
    times = medians(stages | whole)
    share = max(times[name] for name in stages) / times["three"]
    print(row(rounds, *(time * 1e3 / BATCHES for time in times.values()), f"{share:.0%}"), flush=True)


if __name__ == "__main__":
    copies()
    print()
    print(header("kernels", "in, ms", "compute, ms", "out, ms", "one queue, ms", "three, ms", "of the slowest stage"))
    for count in 1, 20, 60:
        overlap(count)
