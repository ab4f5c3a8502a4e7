"""Estimates the cycles of the fifteen workloads on Arm cores, beside clang's for the same loops in C.

usage: estimate_neon.py [NAME ...] [CLANG_OPTION ...]

Both run under QEMU, which lists the instructions that they execute. `llvm-mca` times evenly spread runs of those. It
knows nothing of caches or of mispredicted branches. This needs what `scripts/cross` does, and clang, llvm-mc and
llvm-mca of LLVM 19 or later.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import accumulate, dropwhile, takewhile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = "aarch64-unknown-linux-gnu"
CORES = ["neoverse-n1", "neoverse-v2", "apple-m1"]
RUNS, RUN_INSTRUCTIONS = 24, 2000
# A static program lies below this address, and the code that it generates above.
GENERATED = "0x100000000..0xffffffffffff"

Block = list[int]


def output(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def executed(*command: str | Path) -> Iterator[tuple[str, Block]]:
    """Each block of instructions that runs, with the name of its function."""
    qemu = ["env", "FRIT_THREADS=1", "FRIT_DEVICE=host", "qemu-aarch64", "-d", "in_asm,exec,nochain"]
    blocks: dict[int, Block] = {}
    new: Block = []
    with subprocess.Popen([*qemu, *command], stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or []:
            if line.startswith("Trace"):
                address = int(line.split("/")[1], 16)
                blocks[address], new = new or blocks[address], []
                yield line.rpartition("]")[2].strip(), blocks[address]
            elif instruction := re.match(r"0x\w+:\s+(\w{8})\s", line):
                new.append(int(instruction[1], 16))
        if process.wait():
            raise SystemExit(f"{command} has failed")


def cycles(blocks: list[Block]) -> list[float]:
    """For each core."""
    ends = list(accumulate(map(len, blocks)))
    period = max(ends[-1] // RUNS, RUN_INSTRUCTIONS)
    sampled = (block for block, end in zip(blocks, ends, strict=True) if (end - len(block)) % period < RUN_INSTRUCTIONS)
    words = [word for block in sampled for word in block]
    listed = " ".join(hex(byte) for word in words for byte in word.to_bytes(4, "little"))
    text = output("llvm-mc", "--disassemble", "-triple=aarch64", "-mattr=+lse", given=listed)
    # The callee is in the list too, and the model would charge a hundred cycles for it.
    text = re.sub(r"\bret\b", "br x30", re.sub(r"\bbl(r?)\b", r"b\1", text))
    model = ["llvm-mca", "-mtriple=aarch64", "-iterations=1", "-instruction-info=0", "-resource-pressure=0"]
    reports = (output(*model, f"-mcpu={core}", given=text) for core in CORES)
    return [int(report.partition("Total Cycles:")[2].split()[0]) * ends[-1] / len(words) for report in reports]


def main() -> None:
    static = ["-C", "target-feature=+crt-static", "-C", "relocation-model=static"]
    output(ROOT / "scripts/cross", TARGET, "rustc", "--quiet", "-p", "frit-bench", "--bin", "frit-bench", "--", *static)
    bench, source = ROOT / f"target/cross/{TARGET}/debug/frit-bench", ROOT / "benchmarks/workloads.c"
    print("| workload |", " | ".join(f"{core}: frit's cycles | over clang's" for core in CORES), "|")
    print("|---|" + "--:|" * 2 * len(CORES))
    options = [word for word in sys.argv[1:] if word.startswith("-")]
    names = [word for word in sys.argv[1:] if word not in options]
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        code, program = Path(folder, "workloads.o"), Path(folder, "workloads")
        clang = ["clang", f"--target={TARGET}", "-O3", "-mtune=neoverse-v2", "-fno-math-errno", *options]
        output(*clang, "-c", source, "-o", code)
        output("aarch64-linux-gnu-gcc", "-static", code, "-lm", "-o", program)
        for name in names or re.findall(r"^WORKLOAD\((\w+)\)", source.read_text(), re.MULTILINE):
            ours = cycles([block for _, block in executed("-dfilter", GENERATED, bench, "--once", name)])
            begun = list(dropwhile(lambda step: step[0] != "begin", executed(program, name)))
            theirs = cycles([block for _, block in takewhile(lambda step: step[0] != "end", begun)])
            ratios.append([own / other for own, other in zip(ours, theirs, strict=True)])
            cells = (f"{own:,.0f} | {ratio:.2f}" for own, ratio in zip(ours, ratios[-1], strict=True))
            print(f"| {name} |", " | ".join(cells), "|", flush=True)
    means = (f"| {statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    print("| geometric mean |", " | ".join(means), "|")


if __name__ == "__main__":
    main()
