"""The cache of compiled kernels, with a few small kernels in place of all."""

import subprocess
import sys

import pytest

KERNELS = """
from agrupa.kernels.jit import inline, kernel

def adder(amount):
    @inline
    def add(number):
        return number + amount
    return add

add_one, add_ten = adder(1), adder(10)

@kernel
def successor(number: int) -> int:
    return add_one(number)

@kernel
def answer(number: int) -> int:
    return 2 * add_ten(successor(number))
"""
SCRIPT = """
import sys
from pathlib import Path
from agrupa.kernels.cache import compiling

with compiling(Path(sys.argv[1]), Path(sys.argv[2]), lambda: print("compiling", end=" "), in_parallel=False):
    from few_kernels import answer, successor

print(len(answer.signatures), answer(10), len(successor.signatures))
"""
# Only the callee is kept of what the second process compiles, so its caller is made here from the cache.
SHARED = """
import os, subprocess, sys
from few_kernels import answer, successor

second = [sys.executable, "-m", "agrupa.kernels.second_compiler", str(os.getpid()), "few_kernels"]
subprocess.run(second, check=True)
for path in os.scandir(answer.stats.cache_path):
    if "answer" in path.name:
        os.remove(path)
print(answer(10), len(answer.stats.cache_hits), len(successor.stats.cache_hits))
try:
    answer("ten")
except TypeError:
    print("refused")
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "few_kernels.py").write_text(KERNELS)

    def run(script, *arguments):
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    return run


def test_a_damaged_cache_is_made_again_from_a_sound_seed_or_from_nothing(python, tmp_path):
    def damage(cache):
        next((tmp_path / cache).rglob("*.nbc")).write_bytes(b"")

    # Compiling takes in every kernel. From a sound cache, only those that are called are loaded.
    compiled, loaded = "compiling 1 42 1", "0 42 0"
    assert python(SCRIPT, "seed", "none") == compiled
    assert python(SCRIPT, "cache", "seed") == loaded
    damage("cache")
    assert python(SCRIPT, "cache", "seed") == loaded
    damage("cache")
    damage("seed")
    assert python(SCRIPT, "cache", "seed") == compiled


def test_a_kernel_calls_one_that_the_second_process_compiled(python, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    assert python(SHARED).split() == ["42", "0", "1", "refused"]
