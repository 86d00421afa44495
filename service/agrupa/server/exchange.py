"""One analysis request from start to end: its body, deadline, job and response."""

import asyncio

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from agrupa.errors import (
    SEND_LESS,
    AgrupaError,
    StalledError,
    TooLargeError,
    check_budget,
    in_bytes,
    past_deadline,
)
from agrupa.job import Job
from agrupa.schemas import media
from agrupa.server.delivery import Delivery, EventDelivery
from agrupa.server.workers.admission import Ticket
from agrupa.server.workers.body import Body
from agrupa.server.workers.dispatch import UNCOUNTED_BODY, Dispatch
from agrupa.server.workers.pool import Pool


class _Disconnected(Exception):
    """The client has left."""


class Exchange(Response):
    """A response that reads the request itself, so that it can count the body as it arrives."""

    def __init__(self, pool: Pool, job: Job) -> None:
        self._pool = pool
        self._job = job
        self._upload = Body()
        self._ticket = Ticket()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer the request, and leave what the log should say about it in the scope's state."""
        settings = self._pool.settings
        outcome = scope["state"]
        deadline = asyncio.timeout(settings.timeout)
        delivery_class = EventDelivery if self._job.accept == media.EVENTS else Delivery
        delivery = delivery_class(send, deadline, settings.stall_timeout, self._ticket)
        try:
            await self._run(scope, receive, deadline, delivery)
        except _Disconnected:
            outcome["error"] = AgrupaError("The client left.", code="disconnected")
        except AgrupaError as error:
            outcome["error"] = error
            self._pool.admission.shrink(self._ticket)
            if delivery.fail(error):
                await delivery.finish()
        else:
            outcome["memory_claimed"] = self._ticket.peak_memory
            await delivery.finish()
        finally:
            delivery.abandon()
            self._upload.discard()
            self._pool.admission.shrink(self._ticket)

    async def _run(
        self, scope: Scope, receive: Receive, deadline: asyncio.Timeout, delivery: Delivery
    ) -> None:
        """Read the body and run the job. A disconnect stops it by bringing the deadline forward."""

        def stop_job(_: "asyncio.Future[Message]") -> None:
            delivery.limit_time(0)

        disconnect = None
        try:
            async with deadline:
                await self._read_body(scope, receive)
                # After the body, the only message left to receive is the disconnect.
                disconnect = asyncio.ensure_future(receive())
                disconnect.add_done_callback(stop_job)
                await Dispatch(self._pool, self._job, self._upload, self._ticket, delivery).run()
        except TimeoutError:
            if disconnect and disconnect.done():
                raise _Disconnected from None
            raise past_deadline(delivery.seconds_allowed) from None
        finally:
            if disconnect:
                disconnect.remove_done_callback(stop_job)
                disconnect.cancel()

    async def _read_body(self, scope: Scope, receive: Receive) -> None:
        await self._make_room(int(Headers(scope=scope).get("content-length", 0)))
        has_more = True
        while has_more:
            try:
                async with asyncio.timeout(self._pool.settings.stall_timeout):
                    message = await receive()
            except TimeoutError:
                raise StalledError("The request's body stopped arriving.") from None
            if message["type"] == "http.disconnect":
                raise _Disconnected
            await self._make_room(self._upload.size + len(message["body"]))
            self._upload.append(message["body"])
            has_more = message["more_body"]

    async def _make_room(self, size: int) -> None:
        """Wait until the ticket covers a body of this size, or refuse it."""
        limit = self._pool.settings.max_body
        if size > limit:
            raise TooLargeError(
                f"The body is larger than the limit of {in_bytes(limit)}. {SEND_LESS}", code="body_too_large"
            )
        if size > max(self._ticket.memory, UNCOUNTED_BODY):
            check_budget(size, self._pool.admission.budget, SEND_LESS)
            await self._pool.admission.wait_for(self._ticket, size, heavy=False)
