"""`python -m frit`"""

import json
import os
import subprocess
import sys
import textwrap

import frit
import pytest


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **files):
        for name, source in files.items():
            path = tmp_path / f"{name.replace('__in__', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(source).lstrip())
        command = [sys.executable, "-m", "frit", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def test_own_files_get_frit_and_installed_libraries_get_numpy(run):
    script = """
        import pickle, sys
        import numpy as np
        import numpy.linalg
        import numpy.random as random
        from numpy import exp
        from numpy.testing import assert_allclose
        import helper
        from scipy import ndimage

        x = np.arange(5.0)
        assert_allclose(ndimage.uniform_filter1d(x, 1), pickle.loads(pickle.dumps(x)))
        modules = [np, numpy.linalg, random, helper.np, helper.late(), sys.modules["scipy.ndimage._filters"].np]
        print(*(module.__name__ for module in modules), exp is np.exp, type(x), __name__, sys.argv)
    """
    helper = "import numpy as np\ndef late():\n    import numpy\n    return numpy"
    done = run("code/main.py", "-m", "--profile", code__in__main=script, code__in__helper=helper)
    names = "frit frit.linalg frit.random frit frit numpy True <class 'frit.ndarray'> __main__"
    assert (done.stdout, done.returncode) == (f"{names} ['code/main.py', '-m', '--profile']\n", 0), done.stderr


def test_a_module_runs_with_its_arguments_and_its_exit_code(run):
    main = "import sys\nfrom . import part\nprint(part.np.__name__, sys.argv[1:])\nsys.exit(3)"
    done = run("-m", "tool", "-h", tool__in____main__=main, tool__in__part="import numpy as np")
    assert (done.stdout, done.returncode) == ("frit ['-h']\n", 3), done.stderr


def test_mistakes_are_reported_as_python_would(run):
    done = run("broken.py", broken="import numpy as np\nnp.zeros(3)[5]")
    assert done.returncode == 1
    assert 'broken.py", line 2' in done.stderr.splitlines()[1]
    assert "IndexError" in done.stderr
    for arguments, words in [
        (["absent.py"], "no file 'absent.py'"),
        ([], "name a script"),
        (["-m", "absent"], "absent"),
    ]:
        done = run(*arguments)
        assert done.returncode != 0
        assert words in done.stderr


def test_the_profile_has_a_row_for_each_line_that_made_work(run):
    script = """
        import numpy as np
        x = np.linspace(0, 1, 100_000, device="host")
        for _ in range(3):
            y = np.exp(x) * 2
            print(y.sum() > 0)
        np.vander(x, 2)
        view = memoryview(x)
        z = x + 1
        raise SystemExit(4)
    """
    done = run("--profile", "timed.py", timed=script)
    assert (done.stdout, done.returncode) == ("True\n" * 3, 4), done.stderr
    summary, heading, *rows = done.stderr.splitlines()
    assert "ms went to kernels" in summary
    names = [heading[start : start + 10].strip() for start in range(0, 60, 10)]
    cells = {row[62:]: {name: row[10 * nth : 10 * nth + 10].strip() for nth, name in enumerate(names)} for row in rows}
    assert cells["timed.py:4  y = np.exp(x) * 2"]["kernels"] == cells["timed.py:5  print(y.sum() > 0)"]["kernels"] != ""
    assert cells["timed.py:6  np.vander(x, 2)"]["fallbacks"] == "1"
    assert cells["timed.py:8  z = x + 1"]["shared"] == "1"


def test_a_trace_has_the_lines(tmp_path):
    frit.set_profile(tmp_path / "trace.json")
    x = frit.exp(frit.arange(100_000.0))
    frit.eval(x)
    line = sys._getframe().f_lineno - 1
    frit.set_profile(None)
    (kernel,) = (event for event in json.loads((tmp_path / "trace.json").read_text()) if event.get("cat") == "kernel")
    assert kernel["args"]["line"] == f"{__file__}:{line}"
    assert kernel["args"]["lines"] == {f"{__file__}:{line - 1}": 1}


def test_the_commands_are_those_of_the_frit_command(run, tmp_path, monkeypatch):
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "cache"))
    assert any(device["name"].startswith("host") for device in json.loads(run("devices", "--json").stdout)["devices"])
    assert os.fspath(tmp_path / "cache") in run("cache").stdout
    assert run("cache", "nonsense").returncode == 2
