"""The cache of compiled kernels, with one small kernel in place of all."""

import subprocess
import sys

SCRIPT = """
import sys
from pathlib import Path
from agrupa.kernels.cache import compiling

with compiling(Path(sys.argv[1]), Path(sys.argv[2]), lambda: print("compiling", end=" ")):
    from agrupa.kernels.jit import kernel

    @kernel
    def twice(number: int) -> int:
        return 2 * number

print(twice(21))
"""


def test_a_damaged_cache_is_made_again_from_a_sound_seed_or_from_nothing(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)

    def start(cache, seed):
        return subprocess.check_output(
            [sys.executable, script, tmp_path / cache, tmp_path / seed], text=True
        ).strip()

    def damage(cache):
        next((tmp_path / cache).rglob("*.nbc")).write_bytes(b"")

    assert start("seed", "none") == "compiling 42"
    assert start("cache", "seed") == "42"
    damage("cache")
    assert start("cache", "seed") == "42"
    damage("cache")
    damage("seed")
    assert start("cache", "seed") == "compiling 42"
