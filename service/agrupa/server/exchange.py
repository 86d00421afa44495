"""One analysis request from start to end: its body, deadline, job and response."""

import asyncio
import time

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from agrupa.errors import AgrupaError, StalledError, past_deadline
from agrupa.job import Job
from agrupa.schemas import media
from agrupa.server.delivery import Delivery, EventDelivery
from agrupa.server.upload import Disconnected, receive_body
from agrupa.server.workers.admission import Ticket, busy
from agrupa.server.workers.body import Body
from agrupa.server.workers.dispatch import Dispatch
from agrupa.server.workers.pool import Pool


class Exchange(Response):
    """A response that reads the request itself, so that it can count the body as it arrives."""

    def __init__(self, pool: Pool, job: Job) -> None:
        self._pool = pool
        self._job = job
        self._upload = Body()
        self._ticket = Ticket()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer the request, and leave what the log should say about it in the scope's state."""
        outcome = scope["state"]
        deadline = asyncio.timeout(self._pool.settings.timeout)
        delivery_class = EventDelivery if self._job.accept == media.EVENTS else Delivery
        delivery = delivery_class(send, deadline, self._pool.admission, self._ticket)
        try:
            await self._run(scope, receive, deadline, delivery)
        except Disconnected:
            outcome["error"] = AgrupaError("The client left.", code="disconnected")
        except AgrupaError as error:
            outcome["error"] = error
            self._upload.discard()
            self._pool.admission.shrink(self._ticket)
            if delivery.fail(error):
                await delivery.finish()
        finally:
            outcome["memory_claimed"] = self._ticket.peak_memory
            delivery.abandon()
            self._upload.discard()
            self._pool.admission.shrink(self._ticket)

    async def _run(
        self, scope: Scope, receive: Receive, deadline: asyncio.Timeout, delivery: Delivery
    ) -> None:
        """Read the body, run the job and send its response. A disconnect brings the deadline forward."""

        def stop_job(_: "asyncio.Future[Message]") -> None:
            delivery.limit_time(0)

        disconnect = None
        began = time.monotonic()
        try:
            async with deadline:
                declared_size = int(Headers(scope=scope).get("content-length", 0))
                await receive_body(receive, declared_size, self._pool, self._ticket, self._upload)
                began = time.monotonic()
                self._ticket.seconds_waited = 0
                # After the body, the only message left to receive is the disconnect.
                disconnect = asyncio.ensure_future(receive())
                disconnect.add_done_callback(stop_job)
                await Dispatch(self._pool, self._job, self._upload, self._ticket, delivery).run()
                self._upload.discard()
                # The end of a response also shows as a disconnect.
                disconnect.remove_done_callback(stop_job)
                await delivery.finish()
        except TimeoutError:
            if disconnect and disconnect.done():
                raise Disconnected from None
            raise self._lateness(delivery.seconds_allowed, began, has_body=disconnect is not None) from None
        finally:
            if disconnect:
                disconnect.remove_done_callback(stop_job)
                disconnect.cancel()

    def _lateness(self, seconds_allowed: float, began: float, has_body: bool) -> AgrupaError:
        """The refusal at the deadline. It blames what took most of the time since the upload or the job `began`."""
        if 2 * self._ticket.seconds_waited > time.monotonic() - began:
            return busy(f"the request spent its {seconds_allowed:.3g} s waiting")
        if not has_body:
            return StalledError(
                f"The request's body had not arrived by its deadline of {seconds_allowed:.3g} s."
            )
        return past_deadline(seconds_allowed)
