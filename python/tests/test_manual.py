"""The Python samples of the README and the manual run as they stand."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import frit
import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = {
    f"{page.name}-{number}": sample
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, sample in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs_without_a_warning_of_ours(name, tmp_path):
    if "dask" in SAMPLES[name]:
        pytest.importorskip("distributed")
    (script := tmp_path / "sample.py").write_text(SAMPLES[name], "utf-8")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "FallbackWarning" not in done.stderr


def test_the_pendulum_example_gives_what_plain_python_gives(tmp_path):
    path = ROOT / "python/examples/double_pendulum.py"
    subprocess.run([sys.executable, path, "--side", "4", "--out", tmp_path / "flips.pgm"], check=True, timeout=300)
    expected = runpy.run_path(str(path))["steps_to_flip"].__wrapped__(frit.linspace(-3, 3, 4))
    header, _, pixels = (tmp_path / "flips.pgm").read_bytes().partition(b"\n")
    assert header == b"P5 4 4 255"
    assert list(pixels) == (expected * 255 // 1000).ravel().tolist()
    assert len(set(pixels)) > 2
