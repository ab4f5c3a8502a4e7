"""Errors, threads, Ctrl-C, fork and exit."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import frit
import numpy as np
import pytest
from comparing import launches, run_python

ON_HOST = {"env": {**os.environ, "FRIT_DEVICE": "host"}}


def test_errors_are_pythons_usual_ones():
    x = frit.ones((3, 4))
    for work, kind, words in [
        (lambda: x + frit.ones(5), ValueError, r"broadcast together with shapes \(3,4\) \(5,\)"),
        (lambda: x.sum(2), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda: x[:0].max(0), ValueError, "zero-size array"),
        (lambda: x & x, TypeError, "'bitwise_and' not supported"),
        (lambda: x + "a", TypeError, "'add' did not contain a loop"),
        (lambda: frit.ones(2**40) + x, ValueError, r"shapes \[1099511627776\] and \[3, 4\] don't broadcast in add$"),
        (lambda: bool(x), ValueError, "ambiguous"),
        (lambda: frit.zeros((2**40, 2**40)), ValueError, "too big"),
        (lambda: frit.eval(frit.zeros(2**50, "u1")), MemoryError, "out of memory"),
        (lambda: frit.Device("tpu"), ValueError, "no device"),
    ]:
        with pytest.raises(kind, match=words):
            work()


def test_sixteen_threads_read_one_array_that_is_computed_once(device):
    x = frit.sin(frit.arange(10**6, dtype="f4", device=device))
    with ThreadPoolExecutor(16) as pool:
        results = []
        assert launches(device, lambda: results.extend(pool.map(frit.to_numpy, [x] * 16))) == 1
    assert all(np.array_equal(result, results[0]) for result in results)


def test_threads_write_to_parts_of_one_array(device):
    x = frit.zeros((8, 300_000), "i4", device=device)

    def work(row):
        for _ in range(20):
            x[row] += 1
            x[row, 0] += x[row].sum() * 0 + 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (x[:, 0].tolist(), x[:, 1:].min(), x[:, 1:].max()) == ([40] * 8, 20, 20)


def test_other_threads_run_while_a_kernel_does(host):
    total = frit.random.Fused(0, host).random(3 * 10**8, "f4").sum(keepdims=True)
    before, worker = host.stats().launches, threading.Thread(target=frit.eval, args=[total])
    worker.start()
    seen = set()
    while worker.is_alive():
        seen.add(host.stats().launches - before)
    # The sum has two stages, and only a thread that runs during the first can see one.
    assert 1 in seen and host.stats().launches - before == 2


def test_ctrl_c_stops_a_long_evaluation_and_harms_nothing():
    source = """
        import os, signal, threading, frit
        x = frit.asarray([1.0, 2.0])
        endless = frit.sin(frit.arange(10.0**13)).sum(keepdims=True) * x
        def press():
            while frit.Device().stats().launches == 0:
                pass
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=press).start()
        try:
            print(endless)
        except KeyboardInterrupt:
            print("stopped", x + 1)
    """
    assert run_python(source, **ON_HOST).stdout == "stopped [2. 3.]\n"


def test_a_child_works_on_the_host_even_if_it_is_forked_during_an_evaluation():
    source = """
        import os, threading, warnings, frit
        warnings.simplefilter("ignore", DeprecationWarning)
        x, done = frit.arange(10.0**6), False
        def churn():
            while not done:
                frit.eval(frit.sin(x))
        threading.Thread(target=churn).start()
        codes = set()
        for _ in range(20):
            if (child := os.fork()) == 0:
                os._exit(int((x * 2)[::-1].cumsum()[1]) % 100)
            codes.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        done = True
        print(codes)
    """
    assert run_python(source, **ON_HOST).stdout == "{94}\n"


def test_a_child_can_use_an_array_that_another_thread_was_writing_to():
    source = """
        import os, signal, threading, warnings, frit
        warnings.simplefilter("ignore", DeprecationWarning)
        x, done = frit.zeros(10**6), False
        def write():
            while not done:
                x[frit.arange(1, 10**6)] += 1
                x[0] = 1
                x.sort()
        threading.Thread(target=write).start()
        codes = set()
        for _ in range(30):
            frit.eval(frit.sin(frit.arange(10.0**5)))
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(int((x * 0).sum()))
            codes.add(os.waitpid(child, 0)[1])
        done = True
        print(codes)
    """
    assert run_python(source, **ON_HOST).stdout == "{0}\n"


def test_a_driver_that_was_used_gives_an_error_in_a_child(device):
    source = f"""
        import os, frit
        x = frit.ones(3, device="{device}")
        print(x.sum(), flush=True)
        if os.fork() == 0:
            try:
                print(x.max(), flush=True)
            except RuntimeError as error:
                print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(source).stdout == ("3.0\n1.0\n" if device.name.startswith("host") else "3.0\nTrue\n")


def test_exit_is_quiet_with_arrays_alive_and_work_going_on(device):
    source = f"""
        import threading, numpy, frit
        x, local = frit.arange(10**7, dtype="f4", device="{device}"), threading.local()
        local.lent, local.shared = numpy.from_dlpack(frit.ones(3, device="host")), frit.from_dlpack(numpy.ones(3))
        frit.eval(y := frit.sin(x))
        def churn():
            while True:
                frit.eval(frit.sin(x))
                started.set()
        started = threading.Event()
        threading.Thread(target=churn, daemon=True).start()
        started.wait()
    """
    result = run_python(source)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_importing_opens_no_device_and_loads_only_numpy():
    source = """
        import sys, numpy
        before = set(sys.modules)
        import frit
        print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
        try:
            frit.ones(1)
        except ValueError as error:
            print("FRIT_THREADS" in str(error))
    """
    assert run_python(source, env={**ON_HOST["env"], "FRIT_THREADS": "many"}).stdout == "{'frit'}\nTrue\n"


def test_the_first_graph_of_a_process_is_planned_once():
    run = run_python(
        """
        import frit, numpy
        x, y = (frit.array(numpy.ones(1 << 16, "f4")) for _ in range(2))
        for _ in range(2):
            z = x + 1
            for _ in range(40):
                z = z * y
            frit.eval(z)
            print(x.device.stats().plans)
    """,
        **ON_HOST,
    )
    assert run.stdout.split() == ["1", "1"], run.stderr


def test_numpys_error_state_counts_only_while_it_is_set():
    run = run_python("""
        import frit, numpy
        x = frit.ones(5000)
        assert frit.explain(x / 0).startswith("1 kernel")
        try:
            with numpy.errstate(divide="raise"):
                x / 0
        except FloatingPointError:
            print(frit.explain(x / 0)[:8])
    """)
    assert run.stdout.strip() == "1 kernel", run.stderr
