"""Request ids, the log and the metrics. Nothing that a caller sent reaches them, but for a well-formed id."""

import logging
import re
import secrets
import time
from datetime import UTC, datetime

import orjson
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agrupa.server.workers.pool import Pool

log = logging.getLogger("agrupa")
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_PROBES = ("/health", "/ready", "/metrics")
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 300)
_CLIENT_LEFT = 499


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.fromtimestamp(record.created, UTC), "level": record.levelname.lower()}
        line |= {"message": record.getMessage().strip(), **getattr(record, "fields", {})}
        if record.exc_info and record.exc_info[0]:
            line["exception"] = record.exc_info[0].__name__
        return orjson.dumps(line).decode()


class Metrics:
    def __init__(self, pool: Pool) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "agrupa_requests", "Requests answered.", ["endpoint", "status"], registry=registry
        )
        self.seconds = Histogram(
            "agrupa_request_seconds",
            "Time to the last byte.",
            ["endpoint"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.refusals = Counter(
            "agrupa_refusals", "Requests that failed, by problem code.", ["code"], registry=registry
        )
        admission = pool.admission
        for name, meaning, read in (
            (
                "queue_length",
                "Requests waiting.",
                lambda: len(admission.waiters) + len(pool.urgent) + len(pool.patient),
            ),
            ("jobs_running", "Jobs on a worker.", lambda: len(pool.lent)),
            ("workers", "Live workers.", lambda: len(pool.live)),
            ("memory_claimed_bytes", "Memory that requests hold.", lambda: admission.memory_used),
            ("memory_budget_bytes", "Memory that requests may hold.", lambda: admission.budget),
        ):
            Gauge(f"agrupa_{name}", meaning, registry=registry).set_function(read)
        pool.on_restart = Counter("agrupa_worker_restarts", "Workers replaced.", registry=registry).inc


class Observer:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        began, status, outcome = time.perf_counter(), _CLIENT_LEFT, scope.setdefault("state", {})

        async def stamp(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = (b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        try:
            await self.app(scope, receive, stamp)
        finally:
            seconds, endpoint = time.perf_counter() - began, getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(endpoint, status).inc()
            self.metrics.seconds.labels(endpoint).observe(seconds)
            fields = {
                "request_id": request_id,
                "endpoint": endpoint,
                "status": status,
                "seconds": round(seconds, 4),
            }
            if outcome.get("memory_claimed"):
                fields["memory_claimed"] = outcome["memory_claimed"]
            if error := outcome.get("error"):
                self.metrics.refusals.labels(error.code).inc()
                fields |= {"code": error.code} | ({"trace": error.trace} if error.trace else {})
            level = logging.ERROR if status == 500 else logging.DEBUG if endpoint in _PROBES else logging.INFO
            log.log(level, "request", extra={"fields": fields})
