"""Queues and events, and the automatic device beside NumPy and beside devices that are named."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import frit
import numpy as np
import pytest
from comparing import assert_same, run_python


@pytest.fixture
def auto(device):
    """An automatic device that moves all work to the GPU, or to OpenCL's CPU."""
    if device == "cpu":
        pytest.skip("it takes a second device")
    auto = frit.Device(f"auto:{device.name}").new_queue()
    auto._set_eager(True)
    return auto


def test_batches_pass_through_three_queues(device, host):
    inward, compute, outward = (device.new_queue() for _ in range(3))
    batches = [np.arange(600_000, dtype=np.int32) + nth for nth in range(7)]
    results = []
    for batch in batches:
        x = frit.asarray(batch, device=inward).to_device(compute)
        results.append((x * 2 + 1).to_device(outward).to_device(host))
    for batch, result in zip(batches, results, strict=True):
        assert_same(result, batch * 2 + 1)


def test_arrays_of_two_queues_mix(device):
    queue = device.new_queue()
    x, y = frit.arange(5000.0, device=queue), frit.ones(5000, device=device)
    assert queue != device and (x + y).device == queue and (y + x).device == device
    y[1:] += x[:-1]
    y[[0, 1]] = x[[7, 8]]
    assert_same(frit.concatenate([x[:2], y[:4]]), np.array([0.0, 1, 7, 8, 2, 3]))
    assert pickle.loads(pickle.dumps(queue)) == device

    @frit.kernel
    def add(x, y):
        if (i := frit.global_id(0)) < len(y):
            y[i] += x[i]

    add.launch(frit.Grid.items(5000), x, y)
    assert y[:4].tolist() == [7, 9, 4, 6]


def test_threads_have_a_queue_each(device):
    common = frit.arange(10_000, device=device)
    with ThreadPoolExecutor(3) as pool:
        sums = pool.map(lambda n: int((frit.full(10_000, n, device=device.new_queue()) * common).sum()), range(9))
    assert list(sums) == [n * 49_995_000 for n in range(9)]


def test_events(device):
    start = device.event()
    frit.eval(frit.sin(frit.arange(100_000.0, device=device)))
    end = device.event()
    end.wait()
    assert start.is_done() and end.is_done() and end.elapsed_since(start) > 0


def test_an_automatic_array_shares_its_memory_with_numpy_wherever_it_was_computed(auto, device):
    before = device.stats().launches
    frit.eval(x := frit.arange(50_000.0, device=auto) * 2)
    assert device.stats().launches > before and x.device == "cpu"
    theirs = np.asarray(x)
    theirs[1] = 5
    assert (x + 1)[:3].tolist() == [1, 6, 5]
    x[2:] = 0
    assert theirs.sum() == 5
    del theirs
    for nth in range(3):
        assert type(total := x.sum()) is np.float64 and total == 5 + nth
        x[9 + nth] = 1


def test_a_device_that_is_named_is_obeyed(auto, device, host):
    for named in (device, host):
        x, y = frit.arange(4.0, device=auto), frit.ones(4, device=named)
        for result in (x + y, y * x, frit.where(x > 1, x, y), frit.stack([x, y]), x[y.astype(int)], x @ y[:, None]):
            assert result.device == named
        x += y
        y[:2] = x[2:]
        frit.add(x, y, out=x)
        assert (x.device, x.tolist(), y.tolist()) == (auto, [4, 6, 4, 5], [3, 4, 1, 1])


def test_a_kernel_runs_on_an_automatic_devices_gpu(auto, device):
    @frit.kernel
    def add(x, y):
        if (i := frit.global_id(0)) < len(y):
            y[i] += x[i]

    auto._set_eager(False)
    x, y = frit.arange(6.0, device=auto), frit.ones(6, device=auto)
    before = device.stats().launches
    add.launch(frit.Grid.items(6), x, y)
    assert device.stats().launches > before
    theirs = np.asarray(y)
    add.launch(frit.Grid.items(6), x, y)
    assert theirs.tolist() == [1, 3, 5, 7, 9, 11]


def test_dlpack_gives_numpy_the_host_and_others_the_gpu(auto, device):
    x = frit.arange(4.0, device=auto) + 1
    if device.name.startswith("cuda"):
        torch = pytest.importorskip("torch")
        theirs = torch.from_dlpack(x)
        theirs += 1
        x[0] = 7
        assert theirs.is_cuda and theirs.tolist() == (x * 1).tolist() == [7, 3, 4, 5]
        del theirs
    np.from_dlpack(x)[1] = 9
    assert x[1] == 9


def test_explain_and_the_trace_say_where_and_why(auto, tmp_path):
    x = frit.arange(50_000.0, device=auto)
    assert "on the GPU" in frit.explain(x + 1)
    frit.set_profile(trace := tmp_path / "trace.json")
    frit.eval(x + 1)
    frit.set_profile(None)
    told = [event["name"] for event in json.loads(trace.read_text()) if event.get("cat") == "placement"]
    assert len(told) == 1 and told[0].startswith("on the GPU")


def test_a_forked_child_has_the_arrays_that_were_on_the_gpu(auto):
    script = """
        import frit, os
        frit.Device()._set_eager(True)
        frit.eval(x := frit.arange(10.0**6) + 1)
        if (child := os.fork()) == 0:
            print((x * 2).sum(), "no GPU" in frit.explain(x + 1), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """
    assert run_python(script, env=os.environ | {"FRIT_DEVICE": auto.name}).stdout == "1000001000000.0 True\n"


def test_small_work_starts_no_driver():
    script = """
        import frit
        print(frit.Device(), frit.arange(10**5).sum())
        print([line for line in open("/proc/self/maps") if "libcuda" in line or "libOpenCL" in line])
    """
    assert run_python(script, env=os.environ | {"FRIT_DEVICE": "auto"}).stdout == "auto 4999950000\n[]\n"
