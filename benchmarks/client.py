"""A lean HTTP client: general ones take longer to read a large response than the service takes to make it."""

import http.client

import orjson
import pyarrow as pa

from tests.support import ARROW

JSON = "application/json"


class Client:
    def __init__(self, port, capacity=2**24):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=900)
        self.buffer = memoryview(bytearray(b"\0") * capacity)

    def post(self, path, body, content_type=ARROW, accept=JSON):
        """The response's bytes, in a buffer that the next request reuses."""
        self.connection.request("POST", path, body, {"Content-Type": content_type, "Accept": accept})
        response, size = self.connection.getresponse(), 0
        while count := response.readinto(self.buffer[size:]):
            size += count
            if size == len(self.buffer):
                self.buffer = memoryview(bytearray(self.buffer) * 2)
        assert response.status == 200, bytes(self.buffer[:size])
        return self.buffer[:size]

    def answer(self, path, body, content_type=ARROW):
        return orjson.loads(self.post(path, body, content_type))


def arrow_table(data):
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all()
