"""One analysis request from start to end: its body, deadline, job and response."""

import asyncio

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from agrupa.errors import AgrupaError, DeadlineError, StalledError, TooLargeError, in_bytes
from agrupa.job import Job
from agrupa.schemas import media
from agrupa.server.delivery import Delivery, EventDelivery
from agrupa.server.workers.admission import Ticket
from agrupa.server.workers.body import Body
from agrupa.server.workers.dispatch import UNCOUNTED_BODY, Dispatch
from agrupa.server.workers.pool import Pool


class _Disconnected(Exception):
    pass


class Exchange(Response):
    """A response that reads the request itself, so that it can count the body as it arrives."""

    def __init__(self, pool: Pool, job: Job) -> None:
        self.pool, self.job, self.background = pool, job, None
        self.upload, self.ticket = Body(), Ticket()

    async def _make_room(self, size: int) -> None:
        limit = self.pool.settings.max_body
        if size > limit:
            raise TooLargeError(
                f"The body is larger than the limit of {in_bytes(limit)}. Send fewer rows or columns.",
                code="body_too_large",
            )
        if size > max(self.ticket.memory, UNCOUNTED_BODY):
            self.pool.admission.check_possible(size, "Send fewer rows or columns.")
            await self.pool.admission.wait_for(self.ticket, size, heavy=False)

    async def _read_body(self, scope: Scope, receive: Receive) -> None:
        await self._make_room(int(Headers(scope=scope).get("content-length", 0)))
        more = True
        while more:
            try:
                async with asyncio.timeout(self.pool.settings.stall_timeout):
                    message = await receive()
            except TimeoutError:
                raise StalledError("The request's body stopped arriving.") from None
            if message["type"] == "http.disconnect":
                raise _Disconnected
            await self._make_room(self.upload.size + len(message["body"]))
            self.upload.append(message["body"])
            more = message["more_body"]

    async def _run(
        self, scope: Scope, receive: Receive, deadline: asyncio.Timeout, delivery: Delivery
    ) -> None:
        """A disconnect brings the deadline forward to now."""
        watcher = None
        try:
            async with deadline:
                await self._read_body(scope, receive)
                watcher = asyncio.ensure_future(receive())
                watcher.add_done_callback(lambda _: delivery.limit_time(0) if watcher else None)
                await Dispatch(self.pool, self.job, self.upload, self.ticket, delivery).run()
        except TimeoutError:
            if watcher and watcher.done():
                raise _Disconnected from None
            raise DeadlineError(
                f"The request ran past its deadline of {delivery.seconds_allowed:.3g} s. Ask for less."
            ) from None
        finally:
            if watcher:
                watcher.cancel()
            watcher = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        settings, outcome = self.pool.settings, scope["state"]
        deadline = asyncio.timeout(settings.timeout)
        delivery = (EventDelivery if self.job.accept == media.EVENTS else Delivery)(
            send, deadline, settings.stall_timeout, self.ticket
        )
        try:
            try:
                await self._run(scope, receive, deadline, delivery)
            except AgrupaError as error:
                outcome["error"] = error
                self.pool.admission.shrink(self.ticket)
                if not delivery.fail(error):
                    return
            outcome["memory_claimed"] = self.ticket.memory
            await delivery.finish()
        except _Disconnected:
            outcome["error"] = AgrupaError("The client left.", code="disconnected")
        finally:
            delivery.abandon()
            self.upload.discard()
            self.pool.admission.shrink(self.ticket)
