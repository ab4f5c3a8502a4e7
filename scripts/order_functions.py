"""Writes the linker script that puts the functions of a first call side by side in the Python package's library.

A first call runs a thousand functions once or twice each. Spread over the library, they cost it a page fault for every
few, and every later compilation misses in the TLB. The list names functions, so it goes out of date slowly and does no
harm then. Run this before a release, on Linux with valgrind and nm, where frit is installed with its symbols:

    MATURIN_PEP517_ARGS=--strip=false pip install . && python scripts/order_functions.py
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from frit import _frit

ROOT = Path(__file__).resolve().parent.parent
SCRIPT = ROOT / "crates/frit-python/first_calls.ld"
# A name stands for all instances of a generic function. Each one that runs may bring so many bytes of others.
MOST_IDLE_BYTES = 16 << 10

# Each `getppid` ends a part of the profile: the import, or a workload on small arrays or on large ones.
PROGRAM = """
import os, frit, numpy, workloads
frit.set_cache(size=0)
for most_extent in 16, 2200:
    for workload in workloads.workloads(False).values():
        os.getppid()
        shapes = [[min(extent, most_extent) for extent in each.shape] for each in workload.inputs]
        arrays = [frit.array(numpy.ones(shape, "f4")) for shape in shapes]
        frit.eval(workload.function(frit, *arrays))
"""


def name_of(symbol: str) -> str:
    """A symbol without its hash, which differs from build to build."""
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h", symbol)


def symbol_sizes() -> dict[str, int]:
    listing = subprocess.check_output(["nm", "--print-size", "--defined-only", _frit.__file__], text=True)
    return {symbol: int(size, 16) for size, symbol in re.findall(r"^\w+ (\w+) t (_ZN\S+)$", listing, re.MULTILINE)}


def profile() -> list[set[str]]:
    """The symbols that run in each part of the program."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--demangle=no", "--compress-strings=no", "--separate-recs=1", "--dump-before=getppid"]
        command = ["valgrind", "--quiet", "--tool=callgrind", *options, sys.executable, "-c", PROGRAM]
        path = os.pathsep.join([str(ROOT / "benchmarks"), *sys.path])
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": path, "FRIT_DEVICE": "host"}, check=True)
        texts = (part.read_text(encoding="utf-8") for part in Path(folder).iterdir())
        return [set(re.findall(r"^fn=(\S+)$", text, re.MULTILINE)) for text in texts]


def main() -> None:
    sizes = symbol_sizes()
    if not sizes:
        sys.exit(f"{_frit.__file__} has no symbols.\n{__doc__}")
    parts = [part & sizes.keys() for part in profile()]
    uses = Counter(name for part in parts for name in set(map(name_of, part)))
    running = set[str]().union(*parts)
    spare_bytes = Counter[str]()
    for symbol, size in sizes.items():
        spare_bytes[name_of(symbol)] += MOST_IDLE_BYTES if symbol in running else -size
    names = [name for name in uses if spare_bytes[name] >= 0]
    # What most calls need comes first.
    names.sort(key=lambda name: (-uses[name].bit_length(), name))
    patterns = "".join(f"*(.text*.{name}*)\n" for name in names)
    header = f"/* Written by scripts/{Path(__file__).name}, which says what for. */"
    SCRIPT.write_text(
        f"{header}\nSECTIONS {{ .text.first : {{\n{patterns}}} }} INSERT BEFORE .text;\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
