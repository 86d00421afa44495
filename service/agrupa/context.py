"""A running job's link to whoever runs it: settings, threads, progress, memory and warnings.

It is held in context variables, so jobs in different threads never meet, and `parallel_map` carries it into
its helper threads.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Generic, NamedTuple, TypeVar

from agrupa.errors import SEND_LESS
from agrupa.settings import Settings

Value = TypeVar("Value")
# Memory that only saves time never takes a job past this share of the budget. The rest is for other requests.
_SHARE_FOR_SPEED = 0.75


class Cost(NamedTuple):
    """What a step takes: its peak bytes, and rough nanoseconds of one core.

    `advice` is the way out that a refusal offers.
    """

    memory: float
    work: float = 0
    advice: str = SEND_LESS

    def plus(self, other: "Cost") -> "Cost":
        """Both at once, with the advice of the one that takes more memory."""
        advice = self.advice if self.memory >= other.memory else other.advice
        return Cost(self.memory + other.memory, self.work + other.work, advice)


@dataclass(frozen=True)
class Notice:
    code: str
    message: str


class Context:
    """One job's surroundings. This one sets no limits and reports to nobody; each shell has a subclass."""

    def __init__(self, settings: Settings, most_threads: int = 1) -> None:
        self.settings = settings
        self.most_threads = most_threads
        # The bytes that the job holds now, and the work that it has announced so far.
        self.reserved = 0.0
        self.work = 0.0
        self._lock = threading.RLock()

    def threads(self) -> int:
        """How many threads the job may use at this moment."""
        return self.most_threads

    def checkpoint(self) -> None:
        """Raise if the job has been cancelled."""

    def progress(self, stage: str, fraction: float) -> None:
        """Report how far a stage has come."""

    def limit_time(self, seconds: float) -> None:
        """Lower the job's deadline."""

    def admit(self, advice: str) -> None:
        """`reserved` and `work` have grown. Wait until there is room for them, or raise."""

    def admit_at_once(self) -> bool:
        """`reserved` has grown by memory that the job can do without. Whether there is room for it."""
        return True

    def relieve(self) -> None:
        """`reserved` has shrunk."""

    def claim(self, cost: Cost) -> None:
        """Add a cost to the job's account. A refused one leaves no memory behind."""
        with self._lock:
            self.reserved += cost.memory
            self.work += cost.work
            try:
                self.admit(cost.advice)
            except BaseException:
                self.reserved -= cost.memory
                raise

    @cached_property
    def budget(self) -> int:
        """The bytes that all jobs may hold between them."""
        return self.settings.budget

    @property
    def spare_memory(self) -> float:
        """The most bytes that `claim_if_free` could still grant."""
        return _SHARE_FOR_SPEED * self.budget - self.reserved

    def claim_if_free(self, memory: float) -> bool:
        """Add bytes that only save time to the job's account, if that needs no waiting. Returns whether it did."""
        with self._lock:
            if memory > self.spare_memory:
                return False
            self.reserved += memory
            is_granted = False
            try:
                is_granted = self.admit_at_once()
            finally:
                if not is_granted:
                    self.reserved -= memory
            return is_granted

    def release(self, memory: float) -> None:
        """Take bytes that were claimed off the job's account."""
        with self._lock:
            self.reserved -= memory
            self.relieve()


class Scope:
    """Memory that is held together, and released together."""

    def __init__(self) -> None:
        self._context = current()
        self._held: list[float] = []

    def hold(self, cost: Cost) -> None:
        """Claim a cost until `release`."""
        self._context.claim(cost)
        self._held.append(cost.memory)

    def hold_if_free(self, memory: float) -> bool:
        """Claim bytes that only save time until `release`, if they are free. Returns whether they were."""
        is_granted = self._context.claim_if_free(memory)
        if is_granted:
            self._held.append(memory)
        return is_granted

    def release(self) -> None:
        """Give back all that is held."""
        if self._held:
            self._context.release(sum(self._held))
            self._held.clear()

    def collecting(self) -> AbstractContextManager[object]:
        """Whatever is held inside belongs to this scope, and stays held afterwards."""
        return assigned(_scope, self)


_context: ContextVar[Context | None] = ContextVar("context", default=None)
_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
_warnings: ContextVar[list[Notice]] = ContextVar("warnings")


class _Assignment(Generic[Value]):
    """A class, since `contextmanager` takes three times as long, and even a small request makes dozens."""

    def __init__(self, variable: ContextVar[Value], value: Value) -> None:
        self._variable = variable
        self._value = value

    def __enter__(self) -> Value:
        self._token = self._variable.set(self._value)
        return self._value

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def assigned(variable: ContextVar[Value], value: Value) -> AbstractContextManager[Value]:
    """Give a context variable a value for a block."""
    return _Assignment(variable, value)


@cache
def _outside_any_job() -> Context:
    return Context(Settings())


def current() -> Context:
    """The running job's context."""
    return _context.get() or _outside_any_job()


@contextmanager
def running(context: Context) -> Iterator[None]:
    """Run a job in a context. What it still holds at the end is its response, which the shell releases."""
    with assigned(_context, context), Scope().collecting():
        yield


def hold(cost: Cost) -> None:
    """Claim memory for something that outlives this call, until the enclosing `scope` or the job ends."""
    if enclosing := _scope.get():
        enclosing.hold(cost)


@contextmanager
def scope() -> Iterator[None]:
    """Release, at the end of a block, whatever was held inside it."""
    inner = Scope()
    try:
        with inner.collecting():
            yield
    finally:
        inner.release()


@contextmanager
def reserve(cost: Cost) -> Iterator[None]:
    """Claim working memory for a block. What is held inside the block stays held."""
    context = current()
    context.claim(cost)
    try:
        yield
    finally:
        context.release(cost.memory)


def warn(code: str, message: str) -> None:
    """Add a warning to the response that is being built, if there is one."""
    collected = _warnings.get(None)
    notice = Notice(code, message)
    if collected is not None and notice not in collected:
        collected.append(notice)


def warn_undefined(figure: str, reason: str) -> None:
    """Say why a figure is null."""
    warn("undefined_value", f"{figure} is null: {reason}.")


def collect_warnings() -> AbstractContextManager[list[Notice]]:
    """Collect the warnings given inside, and keep them from any outer collector."""
    return assigned(_warnings, [])


def pass_on(notices: list[Notice]) -> None:
    """Give collected warnings again, to the present collector."""
    for notice in notices:
        warn(notice.code, notice.message)
