"""Request ids, the log and the metrics. Nothing that a caller sent reaches them, but for a well-formed id."""

import logging
import re
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus

import orjson
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agrupa.server.workers.pool import Pool

log = logging.getLogger("agrupa")

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_PROBES = ("/health", "/ready", "/metrics")
# The histogram's buckets, from a small request up to the default deadline.
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 300)
# The status that nginx logs for a client that left before any response.
_CLIENT_LEFT = 499


class JsonLines(logging.Formatter):
    """The log's format: one JSON object to a line."""

    def format(self, record: logging.LogRecord) -> str:
        """A record's line, with its extra `fields`. An exception is only named, since its text could be data."""
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            line["exception"] = record.exc_info[0].__name__
        return orjson.dumps(line).decode()


class Metrics:
    """All that /metrics shows."""

    def __init__(self, pool: Pool) -> None:
        self.registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests answered.", "endpoint", "status")
        self.seconds = Histogram(
            "agrupa_request_seconds",
            "Time to the last byte.",
            ["endpoint"],
            registry=self.registry,
            buckets=_SECONDS,
        )
        self.refusals = self._counter("refusals", "Requests that failed, by problem code.", "code")
        admission = pool.admission
        self._gauge("queue_length", "Requests waiting.", lambda: len(admission.waiters) + pool.waiting)
        self._gauge("jobs_running", "Jobs on a worker.", lambda: len(pool.lent))
        self._gauge("workers", "Live workers.", lambda: len(pool.live))
        self._gauge("memory_claimed_bytes", "Memory that requests hold.", lambda: admission.memory_used)
        self._gauge("memory_budget_bytes", "Memory that requests may hold.", lambda: admission.budget)
        pool.on_restart = self._counter("worker_restarts", "Workers replaced.").inc

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"agrupa_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"agrupa_{name}", meaning, registry=self.registry).set_function(read)


class Observer:
    """ASGI middleware that gives each request an id, a line in the log and a count in the metrics."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        began = time.perf_counter()
        status = _CLIENT_LEFT
        # Routes leave their `error` and `memory_claimed` here.
        scope.setdefault("state", {})

        async def stamp(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            await self._app(scope, receive, stamp)
        finally:
            self._record(scope, request_id, status, time.perf_counter() - began)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        # The route's path, never the request's, which the caller chose.
        endpoint = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(endpoint, status).inc()
        self._metrics.seconds.labels(endpoint).observe(seconds)
        fields = {
            "request_id": request_id,
            "endpoint": endpoint,
            "status": status,
            "seconds": round(seconds, 4),
        }
        if memory := scope["state"].get("memory_claimed"):
            fields["memory_claimed"] = memory
        if error := scope["state"].get("error"):
            self._metrics.refusals.labels(error.code).inc()
            fields["code"] = error.code
            if error.trace:
                fields["trace"] = error.trace
        log.log(_log_level(endpoint, status), "request", extra={"fields": fields})


def _log_level(endpoint: str, status: int) -> int:
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:
        return logging.ERROR
    if endpoint in _PROBES:
        return logging.DEBUG
    return logging.INFO
