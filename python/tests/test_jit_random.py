"""Seeded random functions give the bits, the errors and the writes that they give in plain Python."""

import os

import frit
import pytest
import random_functions
from frit._jit.loops import host as scheduling

pytestmark = pytest.mark.filterwarnings("ignore::frit.FallbackWarning")
COUNT = 10 * int(os.environ.get("FRIT_TEST_EXAMPLES", 40))


def assert_agree(seeds, convert=lambda x: x):
    for seed in seeds:
        text, expected, got = random_functions.compare(seed, convert)
        assert got == expected, f"seed {seed}:\n{text}"


def test_on_one_thread():
    assert_agree(range(COUNT))


def test_with_every_loop_on_threads_that_may_be(monkeypatch):
    monkeypatch.setattr(scheduling, "_LEAST_WORK", 0)
    monkeypatch.setattr(scheduling, "_LEAST_CHUNK_WORK", 1)
    assert_agree(range(COUNT, 2 * COUNT))


def test_with_our_arrays(device):
    assert_agree(range(COUNT // 10), lambda x: frit.array(x, device=device))
