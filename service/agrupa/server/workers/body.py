"""A request body on its way to a worker."""

import mmap
from collections.abc import Iterator

from agrupa.server.workers.protocol import INLINE_BODY, large_buffer

_SLAB = 2**22


class Body:
    """A small one travels in the job's message. A large one is kept in slabs, which can be freed one by one."""

    def __init__(self) -> None:
        self.size = 0
        self._head: list[bytes] = []
        self._slabs: list[mmap.mmap] = []

    @property
    def inline(self) -> bytes | None:
        return b"".join(self._head) if self.size <= INLINE_BODY else None

    def append(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size <= _SLAB // 4:
            self._head.append(chunk)
            return
        rest = memoryview(chunk)
        while rest:
            if not self._slabs or self._slabs[-1].tell() == _SLAB:
                self._slabs.append(large_buffer(_SLAB))
            rest = rest[self._slabs[-1].write(rest[: _SLAB - self._slabs[-1].tell()]) :]

    def pieces(self, for_the_last_time: bool) -> Iterator[bytes | memoryview]:
        yield from self._head
        slabs = self._slabs if for_the_last_time else list(self._slabs)
        while slabs:
            slab = slabs.pop(0)
            yield memoryview(slab)[: slab.tell()]

    def discard(self) -> None:
        self._head, self._slabs = [], []
