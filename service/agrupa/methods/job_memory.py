"""The job's memory, as kernels take it."""

from collections.abc import Iterator
from contextlib import contextmanager

from agrupa.context import Cost, Scope, current
from agrupa.kernels.memory import Memory

_NOTHING = Cost(0)


class _JobMemory(Memory):
    def __init__(self, advice: str) -> None:
        self.scope = Scope()
        self._advice = advice

    def hold(self, size: float) -> None:
        self.scope.hold(Cost(size, advice=self._advice))

    def hold_if_free(self, size: float) -> bool:
        return self.scope.hold_if_free(size)

    @property
    def spare(self) -> float:
        return current().spare_memory


@contextmanager
def job_memory(known: Cost = _NOTHING) -> Iterator[Memory]:
    """Claim for a block what is `known` ahead, and whatever more a kernel finds that it takes."""
    memory = _JobMemory(known.advice)
    try:
        memory.scope.hold(known)
        yield memory
    finally:
        memory.scope.release()
