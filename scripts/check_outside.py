"""Uses frit from a crate outside the workspace, through a git URL, as a user would. scripts/test calls this.

FRIT_BLESS=1 rewrites the messages that are expected of the kernels which must not compile.
"""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import special

ROOT = Path(__file__).resolve().parent.parent
# Cargo keeps a clone for each URL, so the repository's place is fixed.
REPOSITORY = ROOT / "target" / "outside" / "frit.git"
OWN_CRATES = ["frit", "frit-codegen", "frit-fusion", "frit-host-math", "frit-ir", "frit-lang", "frit-runtime"]
REFUSED = sorted(ROOT.glob("crates/frit/tests/kernels/refused/*.rs"))


def call(folder, *command, status=0):
    settings = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target")}
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def crate(tmp_path_factory):
    """One that depends on a repository with the working tree as its one commit."""
    folder = tmp_path_factory.mktemp("outside")
    shutil.rmtree(REPOSITORY, ignore_errors=True)
    call(folder, "git", "init", "--bare", REPOSITORY)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    git = ["git", "--git-dir", REPOSITORY, "--work-tree", ROOT, *author]
    call(folder, *git, "add", "--all")
    call(folder, *git, "-c", "commit.gpgsign=false", "commit", "--no-verify", "--message", "The working tree")

    call(folder, "cargo", "init", "--name", "outside", "--vcs", "none")
    # With our lock file, another crate's new release can't fail these tests.
    shutil.copy(ROOT / "Cargo.lock", folder)
    call(folder, "cargo", "add", "frit", "--git", REPOSITORY.as_uri())
    share_dependencies(folder)
    return folder


def share_dependencies(folder):
    """Has a crate find other people's crates built, by the workspace's profile and its features of two of them."""
    profile = tomllib.loads((ROOT / "Cargo.toml").read_text())["profile"]["dev"]
    lines = ["[profile.dev]", *(f"{key} = {json.dumps(profile[key])}" for key in ("opt-level", "lto")), "debug = false"]
    lines += [f"package.{name}.opt-level = 0" for name in OWN_CRATES]
    call(folder, "cargo", "add", "--build", "syn@3", "--features", "extra-traits,full,visit-mut")
    call(folder, "cargo", "add", "once_cell")
    with (folder / "Cargo.toml").open("a") as manifest:
        print(*lines, sep="\n", file=manifest)
    (folder / "build.rs").write_text("fn main() {}")


def test_the_readmes_program_runs(crate):
    program = re.search(r"```rust\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (crate / "src" / "main.rs").write_text(program)
    printed = call(crate, "cargo", "run")
    row = special.softmax(np.linspace(0, 1, 6000)[:1000])
    assert f"{row[0]:.5f}" in printed and f"{row[-1]:.5f}" in printed


def lines_of(error):
    """What an error says, and the code that it points at."""
    for span in (span for span in error["spans"] if span["is_primary"]):
        yield "{line_start}:{column_start} to {line_end}:{column_end}: ".format_map(span) + error["message"]
        yield from [f"    {span['label']}"] if span["label"] else []
    yield from (f"    {note['message']}" for note in error["children"] if not note["spans"])


@pytest.mark.parametrize("source", REFUSED, ids=lambda source: source.stem)
def test_what_is_outside_the_kernel_language_is_a_compile_error(crate, source):
    (crate / "src" / "main.rs").write_bytes(source.read_bytes())
    reports = map(json.loads, call(crate, "cargo", "build", "--message-format=json", status=101).splitlines())
    errors = [report["message"] for report in reports if report.get("message", {}).get("level") == "error"]
    found = "".join(f"{line}\n" for error in errors for line in lines_of(error))
    if os.environ.get("FRIT_BLESS") == "1":
        source.with_suffix(".txt").write_text(found)
    assert found == source.with_suffix(".txt").read_text()
