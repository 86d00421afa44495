import asyncio

from agrupa.server.upload import receive_body
from agrupa.server.workers.admission import Ticket
from agrupa.server.workers.body import Body
from agrupa.server.workers.pool import Pool
from agrupa.settings import Settings

MIB = 2**20


def test_uploads_that_do_not_fit_together_take_turns():
    pool = Pool(Settings(memory_budget=25 * MIB), loader="")

    async def upload():
        chunks = [bytes(MIB)] * 10

        async def receive():
            await asyncio.sleep(0)
            return {"type": "http.request", "body": chunks.pop(), "more_body": bool(chunks)}

        ticket = Ticket()
        body = Body()
        await receive_body(receive, 10 * MIB, pool, ticket, body)
        await pool.admission.wait_for(ticket, 2 * body.size, heavy=False)
        pool.admission.shrink(ticket)
        return body.size

    async def together():
        return await asyncio.gather(*(upload() for _ in range(8)))

    assert asyncio.run(together()) == [10 * MIB] * 8
