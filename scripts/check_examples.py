"""Runs the examples as a user would, and holds their results against SciPy and NumPy. scripts/test calls this."""

import json
import os
import re
import struct
import subprocess
import zlib
from pathlib import Path

import frit
import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image, ImageOps
from scipy import ndimage, special

ROOT = Path(__file__).resolve().parent.parent
# These come inside scikit-image's wheel.
PHOTOGRAPHS = Path(skimage.data.__file__).parent


@pytest.fixture(scope="session")
def programs():
    command = ["cargo", "build", "--workspace", "--examples", "--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return {built["target"]["name"]: built["executable"] for built in map(json.loads, lines) if built.get("executable")}


@pytest.fixture
def run(programs, tmp_path, monkeypatch):
    """Runs an example in a folder of the test's own. With `refused`, it must fail and say all of those words."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments, refused=(), **settings):
        done = subprocess.run([programs[name], *arguments], env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode in ((1, 2) if refused else (0,)), done.stderr
        for words in refused:
            assert words in done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("name", ["edges", "options", "heat", "unmixing"])
def test_help_and_bad_settings(run, name):
    assert f"Usage: {name}" in run(name, "--help")
    run(name, "--fast", refused=["--fast"])
    run(name, FRIT_DEVICE="abacus", refused=["FRIT_DEVICE", "abacus"])
    assert not os.listdir()


def assert_within_one_level(path, expected):
    found = np.asarray(Image.open(path, formats=["PNG"]))
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 1


def scipy_edges(grey):
    blurred = ndimage.gaussian_filter(grey, sigma=1, radius=2, mode="nearest")
    strength = np.hypot(ndimage.sobel(blurred, 0, mode="nearest"), ndimage.sobel(blurred, 1, mode="nearest"))
    return np.round(255 * strength / (strength.max() or 1))


def grey_of(samples):
    """From RGB or RGBA in 0 to 1, over mid grey."""
    alpha = samples[..., 3] if samples.shape[2] == 4 else 1
    return (samples[..., :3] @ [0.299, 0.587, 0.114]) * alpha + 0.5 * (1 - alpha)


def check_edges(run, path, grey=None):
    if grey is None:
        grey = grey_of(np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGBA")) / 255)
    run("edges", path, "out.png")
    assert_within_one_level("out.png", scipy_edges(grey))


def portrait():
    return Image.open(PHOTOGRAPHS / "astronaut.png").crop((120, 30, 323, 187))


def png(width, height, depth, colour_type, rows):
    """For the kinds of file that Pillow doesn't write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("arguments", [[], [PHOTOGRAPHS / "astronaut.png"], [PHOTOGRAPHS / "camera.png"]])
def test_edges_take_few_kernels_and_no_copies(run, arguments):
    report = run("edges", *arguments, FRIT_DEVICE="host")
    assert int(re.search(r"(\d+) kernels", report)[1]) <= 6
    assert "copy" not in report


@pytest.mark.parametrize("name", ["astronaut.png", "camera.png", "rocket.jpg"])
def test_edges_of_photographs(run, name):
    check_edges(run, PHOTOGRAPHS / name)


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("1", "PNG", {}),
        ("L", "PNG", {}),
        ("LA", "PNG", {}),
        ("RGBA", "PNG", {}),
        ("P", "PNG", {}),
        ("P", "PNG", {"transparency": 0}),
        ("L", "JPEG", {}),
        ("RGB", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
    ],
)
def test_edges_of_each_kind_of_picture(run, mode, format, options):
    picture = portrait().convert(mode)
    if mode.endswith("A"):
        picture.putalpha(Image.radial_gradient("L").resize(picture.size))
    picture.save("picture", format, **options)
    check_edges(run, "picture")


@pytest.mark.parametrize(("colour_type", "channels"), [(0, [0]), (4, [0, 3]), (2, [0, 1, 2]), (6, [0, 1, 2, 3])])
def test_edges_use_all_16_bits(run, colour_type, channels):
    samples = np.random.default_rng(1).integers(0xC000, 0xC100, (23, 37, 4))
    Path("deep.png").write_bytes(
        png(37, 23, 16, colour_type, (row[:, channels].astype(">u2").tobytes() for row in samples))
    )
    as_rgb = channels if 1 in channels else [0, 0, *channels]
    check_edges(run, "deep.png", grey_of(samples[..., as_rgb] / 65535))


@pytest.mark.parametrize(("name", "orientation"), [*(("a.jpg", each) for each in range(1, 9)), ("a.png", 6)])
def test_edges_are_upright(run, name, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    portrait().save(name, exif=exif)
    check_edges(run, name)


@pytest.mark.parametrize(("name", "format"), [("a.jpg", "PNG"), ("a.png", "JPEG"), ("IMG 01é.JPG", "JPEG")])
def test_edges_go_by_contents(run, name, format):
    portrait().save(name, format)
    check_edges(run, name)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 3), (3, 70_001), (2003, 3001)])
def test_edges_at_any_size(run, shape):
    grey = np.random.default_rng(2).integers(0, 256, shape, np.uint8)
    Image.fromarray(grey).save("noise.png", compress_level=0)
    check_edges(run, "noise.png", grey / 255)


def test_a_flat_picture_has_no_edges(run):
    Image.new("RGB", (70, 50), (200, 31, 77)).save("flat.png")
    run("edges", "flat.png")
    assert Image.open("edges.png").getextrema() == (0, 0)


def test_edges_are_the_same_when_interpreted(run):
    portrait().save("a.png")
    run("edges", "a.png", "preferred.png")
    assert "host:portable" in run("edges", "a.png", "portable.PNG", FRIT_DEVICE="host:portable")
    assert Path("preferred.png").read_bytes() == Path("portable.PNG").read_bytes()


def test_edges_draws_its_own_picture(run):
    report = run("edges")
    for words in ["device: ", "kernel", "compile time: ", "warm run time: ", "wrote edges.png"]:
        assert words in report
    found = np.asarray(Image.open("edges.png"))
    assert found.max() == 255
    assert 0.02 < (found > 64).mean() < 0.5


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "neither a PNG nor a JPEG"),
        (b"GIF89a\1\0\1\0", "neither a PNG nor a JPEG"),
        ((PHOTOGRAPHS / "astronaut.png").read_bytes()[:50_000], "end of file"),
        ((PHOTOGRAPHS / "rocket.jpg").read_bytes()[:100], "cut short"),
        ((PHOTOGRAPHS / "rocket.jpg").read_bytes()[:50_000], "cut short"),
        (png(10**7, 2 * 10**9, 8, 6, []), "don't fit in memory"),
    ],
    ids=["empty", "GIF", "half a PNG", "half a JPEG header", "half a JPEG", "absurd size"],
)
def test_edges_refuses_bad_files(run, contents, cause):
    Path("bad.png").write_bytes(contents)
    run("edges", "bad.png", refused=["bad.png", cause])
    assert os.listdir() == ["bad.png"]


def test_edges_refuses_bad_paths(run):
    portrait().save("edges.png")
    before = Path("edges.png").read_bytes()
    os.symlink("edges.png", "soft.png")
    os.link("edges.png", "hard.png")
    for output in [[], ["./edges.png"], ["soft.png"], ["hard.png"]]:
        run("edges", "edges.png", *output, refused=["is the input"])
    run("edges", "edges.png", "second.jpg", refused=["second.jpg", ".png"])
    run("edges", "edges.png", "nowhere/out.png", refused=["nowhere/out.png", "No such file"])
    run("edges", "missing.png", refused=["missing.png", "No such file"])
    run("edges", ".", refused=["directory"])
    run("edges", "edges.png", "out.png", FRIT_MEMORY_LIMIT="100KiB", refused=["out of memory"])
    assert Path("edges.png").read_bytes() == before


def check_prices(spot, strike, years, dtype, rate=0.05, volatility=0.2):
    spot, strike, years = (np.asarray(values, float) for values in (spot, strike, years))
    discounted, spread = strike * np.exp(-rate * years), volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    call = spot * special.ndtr(d1) - discounted * special.ndtr(d1 - spread)
    for name, expected in [("call", call), ("put", call - spot + discounted)]:
        found = np.load(f"prices/{name}.npy")
        assert (found.dtype, found.shape) == (dtype, expected.shape)
        # A price is a difference of terms as large as the spot and the strike.
        assert np.all(np.abs(found - expected) <= 4 * np.finfo(dtype).eps * (spot + strike))


def save_inputs(*inputs):
    names = ["spot.npy", "strike.npy", "years.npy"]
    for name, values in zip(names, inputs, strict=True):
        np.save(name, values)
    return names


@pytest.mark.parametrize(
    ("types", "shapes", "order"),
    [
        (["f4"] * 3, [100_003] * 3, "C"),
        (["f8"] * 3, [(31, 17)] * 3, "F"),
        ([">f4"] * 3, [(5, 31, 17), (31, 17), (17,)], "F"),
        (["f4", ">f8", "f4"], [(), (31, 1), (17,)], "C"),
        ([">i4", "i8", "u1"], [(31, 17), (1, 17), ()], "F"),
        (["f8"] * 3, [()] * 3, "C"),
        (["f8"] * 3, [(0, 3), (3,), ()], "C"),
    ],
)
def test_options_against_scipy(run, types, shapes, order):
    random = np.random.default_rng(3)
    values = [random.uniform(1, most, shape) for most, shape in zip([200, 200, 5], shapes, strict=True)]
    inputs = [np.array(each, dtype, order=order) for each, dtype in zip(values, types, strict=True)]
    run("options", *save_inputs(*inputs), "--rate", "-0.01", "--volatility", "0.35")
    check_prices(*inputs, np.float32 if all("f4" in each for each in types) else np.float64, -0.01, 0.35)


def test_options_makes_samples(run):
    run("options")
    check_prices(*(np.load(f"prices/sample-{name}.npy") for name in ["spot", "strike", "years"]), np.float64)


def test_options_with_known_payoffs(run):
    run("options", *save_inputs([90, 100, 110, 0, 5, np.nan], [100, 100, 100, 0, 0, 100], [0, 0, 0, 1, 1, 0]))
    np.testing.assert_array_equal(np.load("prices/call.npy"), [0, 0, 10, 0, 5, np.nan])
    np.testing.assert_array_equal(np.load("prices/put.npy"), [10, 0, 0, 0, 0, np.nan])


@pytest.mark.parametrize(
    ("strike", "cause"),
    [([1.0, 2.0], "[3] and [2]"), ([1, -2, 3], "negative"), (["a"], "strings"), ([1j], "complex"), ([True], "bool")],
)
def test_options_refuses_bad_arrays(run, strike, cause):
    run("options", *save_inputs([1.0, 2.0, 3.0], strike, 1.0), refused=["strike.npy", cause])
    assert not Path("prices").exists()


def test_options_refuses_bad_files_and_arguments(run):
    spot, strike, years = save_inputs(100.0, np.ones(100), 1.0)
    run("options", spot, strike, refused=["YEARS"])
    run("options", spot, strike, "missing.npy", refused=["missing.npy", "No such file"])
    run("options", spot, strike, years, "--volatility", "-1", refused=["--volatility"])
    run("options", spot, strike, years, "--rate", "nan", refused=["--rate"])
    run("options", spot, strike, years, "--output", spot, refused=[spot, "folder"])
    np.save("call.npy", 100.0)
    run("options", "call.npy", strike, years, "--output", ".", refused=["call.npy", "is an input"])
    Path(strike).write_bytes(Path(strike).read_bytes()[:-1])
    run("options", spot, strike, years, refused=[strike, "cut short"])
    Path(strike).write_text("100,110,120,130\n")
    run("options", spot, strike, years, refused=[strike, "isn't a .npy file"])


@pytest.mark.parametrize(("size", "steps"), [(3, 5), (64, 0), (64, 1), (102, 700)])
def test_heat_against_numpy(run, size, steps):
    x = np.linspace(-1, 1, size)
    radius = np.hypot(x, x[:, None])
    u = ((radius > 0.3) & (radius < 0.6)).astype(float)
    u[-1] = 1
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
    assert "steps per second" in run("heat", "--size", str(size), "--steps", str(steps))
    assert_within_one_level("heat.png", np.round(255 * np.clip(3 * u[..., None] - [0, 1, 2], 0, 1)))


def test_heat_refuses_bad_arguments(run):
    run("heat", "--size", "2", refused=["--size"])
    run("heat", "--size", "4000000000", refused=["too large"])
    run("heat", "--size", "1000000", "--steps", "1", refused=["out of memory"])
    run("heat", "heat.txt", refused=["heat.txt", ".png"])
    run("heat", "nowhere/heat.png", "--steps", "1", refused=["nowhere/heat.png", "No such file"])


@pytest.mark.parametrize("size", [48, 37])
def test_unmixing_against_numpy(run, size):
    run("unmixing", "--size", str(size), "--steps", "100")
    u = 0.2 * (frit.random.Fused(1).random((size, size), np.float32).to_numpy().astype(float) - 0.5)
    squares = (2 * np.pi * np.fft.fftfreq(size)) ** 2
    laplacian = -(squares[:, None] + squares)
    for _ in range(100):
        u = np.fft.ifft2((np.fft.fft2(u) + 0.5 * laplacian * np.fft.fft2(u**3 - u)) / (1 + 0.5 * laplacian**2)).real
    assert u.std() > 0.5
    share = np.clip(0.5 * u[..., None] + 0.5, 0, 1)
    assert_within_one_level("unmixing.png", np.round([20, 40, 90] + share * [230, 150, -20]))
