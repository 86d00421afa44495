"""Receiving a request's body: at a least rate, and into memory that is claimed as it arrives."""

import asyncio
import time

from starlette.types import Receive

from agrupa.errors import SEND_LESS, StalledError, TooLargeError, check_budget, in_bytes
from agrupa.server.workers.admission import Ticket
from agrupa.server.workers.body import Body
from agrupa.server.workers.dispatch import UNCOUNTED_BODY
from agrupa.server.workers.pool import Pool


class Disconnected(Exception):
    """The client has left."""


def _memory_to_run(pool: Pool, size: int) -> int:
    """What a body takes on its way to a worker, where it is held a second time. Raises if it is too large."""
    limit = pool.settings.max_body
    if size > limit:
        raise TooLargeError(
            f"The body is larger than the limit of {in_bytes(limit)}. {SEND_LESS}", code="body_too_large"
        )
    check_budget(2 * size, pool.admission.budget, SEND_LESS)
    return 2 * size


async def receive_body(receive: Receive, declared_size: int, pool: Pool, ticket: Ticket, body: Body) -> None:
    """Fill `body`. A client may fall `stall_timeout` seconds behind the least rate, and cannot save up more."""
    settings = pool.settings
    _memory_to_run(pool, declared_size)
    patience = settings.stall_timeout
    has_more = True
    while has_more:
        began = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                message = await receive()
        except TimeoutError:
            raise StalledError(
                f"The request's body stopped arriving, or came at under {in_bytes(settings.min_upload_rate)} a second."
            ) from None
        if message["type"] == "http.disconnect":
            raise Disconnected
        chunk = message["body"]
        earned = len(chunk) / settings.min_upload_rate
        patience = min(patience - (time.monotonic() - began) + earned, settings.stall_timeout)
        size = body.size + len(chunk)
        needed = _memory_to_run(pool, max(size, declared_size))
        if size > UNCOUNTED_BODY:
            ticket.foreseen_memory = needed
            await pool.admission.wait_for(ticket, size, heavy=False)
        body.append(chunk)
        has_more = message["more_body"]
    ticket.foreseen_memory = 0
