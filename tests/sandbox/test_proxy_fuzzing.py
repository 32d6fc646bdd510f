"""Whatever bytes reach the proxy, only what was judged gets out, and the client gets an answer.

No connection is made: both sides of the proxy are socket pairs.
"""

import asyncio
import socket
from contextlib import closing, suppress
from urllib.parse import urlsplit

import h11
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from crewpost.model import limits
from crewpost.sandbox import proxy
from crewpost.sandbox.network import Network, Refused, Stream

ALLOWED = "allowed.test"
REQUESTS = [
    b"GET http://allowed.test/a?b HTTP/1.1\r\nHost: allowed.test\r\nAccept: */*\r\n\r\n",
    b"GET http://user:word@allowed.test:80 HTTP/1.0\r\nProxy-Connection: keep-alive\r\n\r\n",
    b"POST http://allowed.test/ HTTP/1.1\r\nHost: other.test\r\nContent-Length: 2\r\n\r\nhi",
    b"PUT http://allowed.test/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"2\r\nhi\r\n0\r\nA-Trailer: 1\r\n\r\n",
    b"CONNECT allowed.test:443 HTTP/1.1\r\nHost: allowed.test:443\r\n\r\n",
    b"GET http://[2001:db8::1]:8080/ HTTP/1.1\r\nHost: a\r\n\r\n",
]
SECOND_REQUEST = b"GET http://other.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n"
SCRAPS = [
    *(bytes([byte]) for byte in b"@:/\\#?[]%. \t\r\n\0\xff0"),
    *(b"\r\n", b"\r\n ", b":0", b":99999", b":+80", b"other.test", b"other.test@", b"//", b"%00"),
    *(b"Content-Length: 50\r\n", b"Transfer-Encoding: chunked\r\n", b"Host: other.test\r\n"),
    *(b"Upgrade: websocket\r\n", b"Expect: 100-continue\r\n", b"f" * 20, SECOND_REQUEST),
]


@st.composite
def damaged_requests(draw):
    request = draw(st.sampled_from(REQUESTS))
    for _ in range(draw(st.integers(0, 3))):
        # Damage to the host is the most likely to matter.
        start = draw(st.integers(8, 32) | st.integers(0, len(request)))
        end = start + draw(st.sampled_from([0, 0, 1, 4]))
        request = request[:start] + draw(st.sampled_from(SCRAPS)) + request[end:]
    return request + draw(st.sampled_from([b"", SECOND_REQUEST]))


class RecordingNetwork(Network):
    """Allows one host, and hands out a socket whose other end the test reads."""

    def __init__(self, variables):
        super().__init__(None, variables)
        self.judged = []
        self.server = None

    async def connect(self, destination, *, is_tunnel):
        self.judged.append((destination, is_tunnel))
        if destination.host != ALLOWED:
            raise Refused("No rule allows it.")
        self.server, near_end = await connected_streams()
        if is_tunnel:
            self.server.writer.write_eof()
        return near_end


async def connected_streams():
    return [Stream(*await asyncio.open_connection(sock=end)) for end in socket.socketpair()]


async def pass_through(request, way_out, piece_size=1 << 20):
    """Returns what the client gets back, and what leaves the proxy."""
    client, inside = await connected_streams()
    reader = asyncio.StreamReader()
    serving = asyncio.create_task(proxy.serve(Stream(reader, inside.writer), way_out))
    for start in range(0, len(request), piece_size):
        reader.feed_data(request[start : start + piece_size])
        await asyncio.sleep(0)
    reader.feed_eof()
    with closing(inside.writer):
        await serving
    with closing(client.writer):
        answer = await client.reader.read()
    if way_out.server is None:
        return answer, b""
    with closing(way_out.server.writer):
        return answer, await way_out.server.reader.read()


def only_request_in(sent):
    parser = h11.Connection(h11.SERVER, max_incomplete_event_size=len(sent))
    parser.receive_data(sent)
    request = parser.next_event()
    while isinstance(parser.next_event(), h11.Data):
        pass
    assert parser.trailing_data[0] == b""
    return request


def host_and_port(url):
    parts = urlsplit(url)
    return parts.hostname.rstrip("."), 80 if parts.port is None else parts.port


@settings(max_examples=max(500, settings.default.max_examples))
@given(damaged_requests(), st.sampled_from([{}, {"http_proxy": "proxy.test:3128"}]))
@example(b"GET http://allowed.test:0/ HTTP/1.0\r\n\r\n", {"http_proxy": "proxy.test:3128"})
def test_any_request_is_refused_or_leads_only_where_it_was_judged_to(request_bytes, variables):
    way_out = RecordingNetwork(variables)
    answer, sent = b"", b""
    # The gateway ends a connection on which the operating system reports an error.
    with suppress(ConnectionError):
        answer, sent = asyncio.run(pass_through(request_bytes, way_out))

    if way_out.server is None:
        assert answer.split(b" ")[:2] in ([b"HTTP/1.1", b"400"], [b"HTTP/1.1", b"403"])
        assert len(answer.partition(b"\r\n\r\n")[0].splitlines()) == 4
        return
    [(judged, is_tunnel)] = way_out.judged
    if is_tunnel:
        assert request_bytes.endswith(sent)
    elif sent:
        onward = only_request_in(sent)
        [host] = [value for name, value in onward.headers if name == b"host"]
        assert host_and_port(f"//{host.decode()}") == (ALLOWED, judged.port)
        if variables:
            assert host_and_port(onward.target.decode()) == (ALLOWED, judged.port)
        else:
            assert onward.target.startswith(b"/")


@pytest.mark.parametrize("piece_size", [1_000, 1 << 20])
def test_a_head_passes_up_to_the_limit_and_is_refused_past_it(piece_size):
    def outcome(size):
        head = b"GET http://allowed.test/ HTTP/1.0\r\nCookie: ".ljust(size - 4, b"x") + b"\r\n\r\n"
        return asyncio.run(pass_through(head, RecordingNetwork({}), piece_size))

    assert outcome(limits.PROXY_HEAD_BYTES)[1].startswith(b"GET / HTTP/1.1")
    answer, sent = outcome(limits.PROXY_HEAD_BYTES + 1)
    assert (answer.startswith(b"HTTP/1.1 431"), b"64 KiB" in answer, sent) == (True, True, b"")
