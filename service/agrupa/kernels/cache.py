"""The folder of compiled kernels: filled once, checked at every start, and made again if damaged."""

import fcntl
import hashlib
import platform
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numba

from agrupa.kernels.jit import TARGET, load_kernels
from agrupa.kernels.second_compiler import second_compiler

# 64 bits of a hash: short enough for a folder's name, and too many to collide by chance.
_DIGEST_LENGTH = 16
# The file that marks a folder as complete. It holds the checksum of the others.
_MARKER = "complete"


def _folder_name() -> str:
    """It covers all that makes Numba compile again, and what Numba misses: edits to a callee in another file."""
    digest = hashlib.sha256(repr((__file__, TARGET, numba.__version__, platform.python_version())).encode())
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        source = path.read_bytes()
        if re.search(b"@kernel|@inline|numba", source):
            digest.update(source + repr(path.stat().st_mtime).encode())
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _checksum(folder: Path) -> bytes:
    checksum = 0
    for path in sorted(folder.glob("*/*.nb[ic]")):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return str(checksum).encode()


def _is_sound(folder: Path) -> bool:
    """Numba trusts its files, and fails or crashes on one that a full disk or a power cut has left short."""
    try:
        return (folder / _MARKER).read_bytes() == _checksum(folder)
    except OSError:
        return False


@contextmanager
def compiling(
    cache_dir: Path, seed: Path | None, announce: Callable[[], None], in_parallel: bool
) -> Iterator[None]:
    """Import kernels inside this. One process fills a cold cache while the others wait.

    `seed` is a read-only cache that an empty one starts from. `announce` is called if there is compiling to do,
    which happens as the block ends. `in_parallel` allows a second process to share that work.
    """
    folder = cache_dir / _folder_name()
    numba.config.CACHE_DIR = str(folder)
    cache_dir.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_sound(folder):
            shutil.rmtree(folder, ignore_errors=True)
            if not seed or not _is_sound(seed / folder.name):
                announce()
                yield
                with second_compiler() if in_parallel else nullcontext():
                    load_kernels()
                folder.mkdir(exist_ok=True)
                (folder / _MARKER).write_bytes(_checksum(folder))
                return
            shutil.copytree(seed / folder.name, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    # A complete cache is only read, which many processes may do at once.
    yield
