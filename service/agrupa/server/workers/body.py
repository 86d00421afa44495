"""A request body on its way to a worker."""

import mmap
from collections.abc import Iterator

from agrupa.server.workers.protocol import INLINE_BODY, large_buffer

# Two huge pages.
_SLAB_SIZE = 2**22
# The first bytes stay in the chunks that they came in, so that a modest body needs no slab.
_HEAD_SIZE = 2**20


class Body:
    """A small one travels in the job's message. A large one is kept in slabs, which can be freed one by one."""

    def __init__(self) -> None:
        self.size = 0
        self._head: list[bytes] = []
        self._slabs: list[mmap.mmap] = []

    @property
    def is_inline(self) -> bool:
        """Whether it is small enough for the job's message."""
        return self.size <= INLINE_BODY

    def append(self, chunk: bytes) -> None:
        """Add the next bytes."""
        self.size += len(chunk)
        if self.size <= _HEAD_SIZE:
            self._head.append(chunk)
            return
        rest = memoryview(chunk)
        while rest:
            if not self._slabs or self._slabs[-1].tell() == _SLAB_SIZE:
                self._slabs.append(large_buffer(_SLAB_SIZE))
            slab = self._slabs[-1]
            room = _SLAB_SIZE - slab.tell()
            slab.write(rest[:room])
            rest = rest[room:]

    def pieces(self, for_the_last_time: bool) -> Iterator[bytes | memoryview]:
        """The bytes in order. The last time, each slab is freed as soon as it has been used."""
        yield from self._head
        slabs = self._slabs if for_the_last_time else list(self._slabs)
        while slabs:
            slab = slabs.pop(0)
            yield memoryview(slab)[: slab.tell()]

    def discard(self) -> None:
        """Free the bytes. `size` stays."""
        self._head = []
        self._slabs = []
