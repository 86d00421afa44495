"""Requests as other platforms' clients send them."""

import http.client
import json
import socket

import pytest

BODY = json.dumps({"data": [0, 1, 9], "k": 2}).encode()
# As Java's HttpClient and `curl --http2` offer it.
UPGRADE = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAAAAIAAAAB"}


@pytest.fixture
def connection(server):
    opened = http.client.HTTPConnection("127.0.0.1", server.port, timeout=10)
    yield opened
    opened.close()


def test_an_offer_of_http2_is_ignored(connection):
    for body in (BODY, iter([BODY[:9], BODY[9:]]), BODY + b" " * 2**21):
        connection.request("POST", "/kmeans", body, UPGRADE)
        assert json.load(connection.getresponse())["labels"] == [0, 0, 1]
    connection.request("GET", "/health", headers=UPGRADE)
    assert connection.getresponse().status == 200


def test_connect_is_refused(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as opened:
        opened.sendall(b"CONNECT / HTTP/1.1\r\nHost: a\r\n\r\n")
        assert b" 400 " in opened.recv(100)


def answer(connection, name, lines):
    connection.putrequest("POST", "/kmeans", skip_accept_encoding=True)
    for line in lines:
        connection.putheader(name, line)
    connection.putheader("Content-Length", len(BODY))
    connection.endheaders(BODY)
    return connection.getresponse()


@pytest.mark.parametrize(
    ("lines", "chosen"),
    [
        (["application/json;q=0, application/*"], "application/vnd.apache.arrow.stream"),
        (["*/*, application/*;q=0.000, text/event-stream;q=0"], "text/csv"),
        (["application/json;q=0.5,\ttext/csv"], "text/csv"),
        (["application/pdf", "text/csv"], "text/csv"),
        (["application/json ; charset=utf-8 ;\tQ=0.1, text/csv; q=0.2"], "text/csv"),
        (['text/csv;note="a, application/json";q=0.1, image/png;q=0'], "text/csv"),
        (["*/*, text/csv"], "text/csv"),
        (["image/gif, *; q=.2"], "application/json"),
        (["application/json;q=0"], "application/problem+json"),
    ],
)
def test_accept(connection, lines, chosen):
    assert answer(connection, "Accept", lines).headers.get_content_type() == chosen


@pytest.mark.parametrize(
    ("lines", "coding"),
    [(["br", "deflate,\tgzip"], "gzip"), (["gzip;q=0, *"], None), (["identity, gzip;q=0.5"], None)],
)
def test_accept_encoding(connection, lines, coding):
    assert answer(connection, "Accept-Encoding", lines).headers["Content-Encoding"] == coding
