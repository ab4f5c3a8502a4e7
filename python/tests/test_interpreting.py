"""A CPU without a code generator leaves exact operations to NumPy, and has the same bits as any other."""

import os

from comparing import run_python

PROGRAM = """
    import hashlib, frit, numpy
    numpy.seterr(all="ignore")
    values = [0.0, -0.0, 1.5, -2.5, 7, 100, 1e-42, 6e4, numpy.inf]
    operators = "+ - * / < <= == != > >=".split()
    functions = "negative absolute fabs sqrt square floor ceil trunc rint logical_not isnan isinf signbit".split()
    exact, others = [], []
    for dtype in "f2", "f4", "f8", "i1", "u2", "i8":
        x = frit.array(numpy.array(values if dtype[0] == "f" else [0, 1, 7, 100, 127]).astype(dtype))
        before = frit.Device().stats().launches
        exact += [eval(f"x[:, None] {operator} {other}") for operator in operators for other in ("x", "3", "0.1")]
        exact += [getattr(frit, name)(x) for name in functions] + [frit.where(x > 1, x, 2), frit.copysign(x, -1.0)]
        frit.eval(*exact)
        assert (frit.Device().stats().launches == before) == (frit.Device().name == "host:portable")
        others += [frit.sin(x), frit.maximum(x, -x), (x + 0.1j) * (x - 3j)]
    numbers = [numpy.where(numpy.isnan(x), 0, x) for x in map(frit.to_numpy, exact + others)]
    print(hashlib.sha256(b"".join(x.dtype.str.encode() + x.tobytes() for x in numbers)).hexdigest())
"""


def test_exact_operations_launch_nothing_and_no_bit_changes():
    on_host = os.environ | {"FRIT_DEVICE": "host"}
    interpreted = run_python(PROGRAM, env=on_host | {"FRIT_HOST_ISA": "portable"})
    assert len(interpreted.stdout) == 65 and interpreted.stdout == run_python(PROGRAM, env=on_host).stdout
