"""Draws how long a double pendulum takes to flip over, for each pair of starting angles.

Each pixel is a simulation of its own that ends when an arm flips, which no array expression says well. It runs on the
default device: FRIT_DEVICE chooses another.
"""

import argparse
import math
import time
from pathlib import Path
from typing import Any

import frit as np

STEP, MOST_STEPS = 0.02, 1000
SHADES = "@%#*+=-:. "


def slope(state: Any) -> Any:
    """The rates of two angles and their speeds, for equal arms and masses, where gravity is 1."""
    upper, lower, upper_speed, lower_speed = state
    sine, cosine = math.sin(upper - lower), math.cos(upper - lower)
    on_upper = -2 * math.sin(upper) - lower_speed**2 * sine
    on_lower = upper_speed**2 * sine - math.sin(lower)
    pulls = on_upper - cosine * on_lower, 2 * on_lower - cosine * on_upper
    inertia = 2 - cosine**2
    return np.array([upper_speed, lower_speed, pulls[0] / inertia, pulls[1] / inertia])


def advanced(state: Any) -> Any:
    """A step of the classical Runge-Kutta method."""
    a = slope(state)
    b = slope(state + STEP / 2 * a)
    c = slope(state + STEP / 2 * b)
    d = slope(state + STEP * c)
    return state + STEP / 6 * (a + 2 * b + 2 * c + d)


@np.jit
def steps_to_flip(angles: Any) -> Any:
    steps = np.zeros((len(angles), len(angles)), np.int32)
    for i in np.prange(len(angles)):
        for j in range(len(angles)):
            state, count = np.array([angles[j], angles[i], 0.0, 0.0]), 0
            while count < MOST_STEPS and np.abs(state[:2]).max() <= math.pi:
                state = advanced(state)
                count += 1
            steps[i, j] = count
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=240, help="pixels along each side")
    parser.add_argument("--out", type=Path, help="a PGM picture to write")
    options = parser.parse_args()
    if options.side < 1:
        parser.error("--side must be at least 1")

    angles, start = np.linspace(-3, 3, options.side), time.perf_counter()
    steps = np.to_numpy(steps_to_flip(angles))
    print(f"{steps.sum():,} steps in {time.perf_counter() - start:.2f} s on {angles.device.name}, with the compile")
    for row in steps[:: max(options.side // 30, 1), :: max(options.side // 60, 1)]:
        print("".join(SHADES[count * (len(SHADES) - 1) // MOST_STEPS] for count in row))
    if options.out:
        grey = (steps * 255 // MOST_STEPS).astype(np.uint8)
        options.out.write_bytes(f"P5 {options.side} {options.side} 255\n".encode() + grey.tobytes())


if __name__ == "__main__":
    main()
