"""Holds what is public in Rust, in Python and on the command line against the lists in surface/.

The lists make each change to the surface show in a review; FRIT_BLESS=1 rewrites them. scripts/test calls this.
"""

import html
import importlib
import inspect
import json
import os
import re
import subprocess
from pathlib import Path

import frit
import numpy
import pytest

ROOT = Path(__file__).resolve().parent.parent
OF_OTHER_CRATES = ("Complex", "bf16", "f16")


def cargo(*arguments, **settings):
    """The files that a command builds."""
    command = ["cargo", *arguments, "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output(command, cwd=ROOT, env=os.environ | settings).splitlines()
    return [Path(name) for built in map(json.loads, lines) for name in built.get("filenames", [])]


def plain(markup):
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div"))).split())
    return text.replace("( ", "(").replace(", )", ")").replace(" ⓘ", "").rstrip(",")


def rust_item(page):
    page = page.split('id="blanket-implementations"')[0]
    yield plain(re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.S)[1]).split(" {")[0]
    yield from map(plain, re.findall(r'id="(?:structfield|variant\.\w+\.field)\..*?<code>(.*?)</code>', page, re.S))
    for attributes, header in re.findall(r'<section (id=[^>]*)>.*?class="code-header">(.*?)</h[34]>', page, re.S):
        is_unstable = re.search(r"\b(Freeze|UnsafeUnpin|StructuralPartialEq) for", plain(header))
        if "trait-impl" not in attributes and not is_unstable:
            yield plain(header)


def rust():
    # The same command as in .ci/run, so that the pages are built once.
    built = cargo("doc", "--workspace", "--all-features", "--no-deps", RUSTDOCFLAGS="-D warnings")
    folder = next(name for name in built if name.match("frit/index.html")).parent
    for name in re.findall(r'<li><a href="([^"]+)">', (folder / "all.html").read_text("utf-8")):
        path = re.sub(r"\w+\.(\w+)\.html", r"\1", name).replace("/", "::")
        if path in OF_OTHER_CRATES or path.startswith("prelude::"):
            yield path
        else:
            yield from (f"{path}: {line}" for line in rust_item((folder / name).read_text("utf-8")))
    for name in re.findall(r'id="reexport\.(\w+)"', (folder / "prelude/index.html").read_text("utf-8")):
        yield f"prelude::{name}"


def described(path, item):
    yield path
    try:
        parameters = inspect.signature(item).parameters.values()
    except (TypeError, ValueError):
        return
    if not getattr(item, "__module__", "frit").startswith(("frit", "builtins")):
        return
    for position, each in enumerate(parameters):
        place = f" at {position}" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
        default = "" if each.default is each.empty else ", optional"
        yield f"{path}({each.name}): {each.kind.description}{place}{default}"


def python():
    for module in (frit, frit.fft, frit.linalg, frit.random):
        # NumPy's names and signatures are its own, and differ between its releases.
        for name in set(module.__all__) - set(
            importlib.import_module(module.__name__.replace("frit", "numpy")).__all__
        ):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for module in (frit.ndimage, frit.signal, frit.sparse, frit.special):
        yield from (f"{module.__name__}.{name}" for name in module.__all__)
    for kind in (frit.ndarray, frit.Device, frit.random.Fused):
        for name, member in vars(kind).items():
            if hasattr(numpy.ndarray, name) and kind is frit.ndarray:
                continue
            if not name.startswith("_"):
                yield from described(f"{kind.__name__}.{name}", member)
            elif name.endswith("__") and callable(member):
                yield f"{kind.__name__}.{name}"


def command(*words):
    program = next(name for name in cargo("build", "--workspace", "--bins", "--examples") if name.name == "frit")
    text = subprocess.run([program, *words, "--help"], check=True, capture_output=True, text=True).stdout
    for name in re.findall(r"^ +(?:-\w, )?(--[\w-]+|FRIT_\w+)", text, re.M):
        yield " ".join(["frit", *words, name])
    for name in re.findall(r"^  ([a-z]+) ", text, re.M):
        if name != "help":
            yield from command(*words, name)


@pytest.mark.parametrize("surface", [rust, python, command])
def test_the_surface_is_the_listed_one(surface):
    file = ROOT / "surface" / f"{surface.__name__}.txt"
    listed, found = set(file.read_text("utf-8").splitlines()), set(surface())
    if os.environ.get("FRIT_BLESS") == "1":
        listed = found
        file.write_text("".join(f"{line}\n" for line in sorted(listed)), "utf-8")
    assert not sorted(listed - found), "these are gone: FRIT_BLESS=1 takes them out"
    assert not sorted(found - listed), "these are new: FRIT_BLESS=1 lists them"
