"""A request body on its way to a worker."""

import os

from agrupa.workers.protocol import INLINE_BODY, anonymous_file


class Body:
    """Small ones travel in the job's message. Large ones go to a file in memory, which the worker maps."""

    def __init__(self) -> None:
        self.size = 0
        self.inline = b""
        self.descriptor: int | None = None

    def append(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size <= INLINE_BODY:
            self.inline += chunk
            return
        if self.descriptor is None:
            self.descriptor, chunk, self.inline = anonymous_file(), self.inline + chunk, b""
        rest = memoryview(chunk)
        while rest:
            rest = rest[os.write(self.descriptor, rest) :]

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None
