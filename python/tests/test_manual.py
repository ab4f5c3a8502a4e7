"""The Python samples of the README and the manual run as they stand."""

import re
import subprocess
import sys
from pathlib import Path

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
        pytest.importorskip("dask")
    (script := tmp_path / "sample.py").write_text(SAMPLES[name], "utf-8")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "FallbackWarning" not in done.stderr
