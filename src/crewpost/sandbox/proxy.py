"""The HTTP proxy of a sandbox. A connection carries one request, so that each one is judged."""

import asyncio
from contextlib import closing
from urllib.parse import urlsplit

import h11

from crewpost.model import limits
from crewpost.model.network import Destination
from crewpost.sandbox import network
from crewpost.sandbox.network import Network, Refused, Stream

_CHUNK_BYTES = 64 * 1024
_HOP_HEADERS = (b"connection", b"host", b"keep-alive", b"proxy-authorization", b"proxy-connection")


async def serve(inside: Stream, way_out: Network) -> None:
    parser = h11.Connection(h11.SERVER, max_incomplete_event_size=limits.PROXY_HEAD_BYTES)
    try:
        request = await _read_head(parser, inside)
        if isinstance(request, h11.Request):
            await _answer(request, parser, inside, way_out)
        elif request is None:
            size = f"{limits.PROXY_HEAD_BYTES // 1024} KiB"
            reason = f"The sandbox's proxy takes at most {size} of URL and headers in a request."
            _respond(inside, "431 Request Header Fields Too Large", reason)
    except (h11.ProtocolError, ValueError):
        _respond(inside, "400 Bad Request", "The sandbox's proxy could not read this request.")


async def _answer(
    request: h11.Request, parser: h11.Connection, inside: Stream, way_out: Network
) -> None:
    is_tunnel, target = request.method == b"CONNECT", request.target.decode("ascii")
    destination = Destination.from_url(f"https://{target}" if is_tunnel else target)
    if destination is None:
        raise ValueError(target)
    # Some clients, such as axios, leave it to the proxy to speak TLS.
    adds_tls = not is_tunnel and urlsplit(target).scheme == "https"
    try:
        outside = await way_out.connect(destination, is_tunnel=is_tunnel or adds_tls)
    except Refused as refusal:
        # Most clients show only the status line of a tunnel that fails.
        _respond(inside, f"403 The sandbox does not allow {destination.label}", str(refusal))
        return
    except OSError as error:
        reason = f"{destination.authority} cannot be reached: {str(error) or 'it timed out'}."
        _respond(inside, "502 Bad Gateway", reason)
        return

    with closing(outside.writer):
        if is_tunnel:
            inside.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            outside.writer.write(parser.trailing_data[0])
            await network.splice(inside, outside)
            return
        if adds_tls:
            import ssl

            await outside.writer.start_tls(
                ssl.create_default_context(), server_hostname=destination.host
            )
        proxy = None if adds_tls else way_out.proxy_for(destination, is_tunnel=False)
        await _forward(_onward(request, proxy), parser, inside, outside)


def _onward(request: h11.Request, proxy: network.UsersProxy | None) -> h11.Request:
    """The request as its server, or the user's proxy, gets it."""
    parts = urlsplit(request.target.decode("ascii"))
    # The next reader must not find another host in the URL than was judged.
    authority = parts.netloc.rpartition("@")[2]
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    headers = [(b"Host", authority.encode()), (b"Connection", b"close")]
    headers += [pair for pair in request.headers.raw_items() if pair[0].lower() not in _HOP_HEADERS]
    if proxy is None:
        return h11.Request(method=request.method, target=path, headers=headers)
    target = f"http://{authority}{path}"
    return h11.Request(method=request.method, target=target, headers=headers + proxy.headers)


async def _forward(
    request: h11.Request, parser: h11.Connection, inside: Stream, outside: Stream
) -> None:
    sender = h11.Connection(h11.CLIENT)
    outside.writer.write(sender.send(request))

    async def send_body() -> None:
        while parser.their_state is h11.SEND_BODY:
            outside.writer.write(sender.send(await _next_event(parser, inside)) or b"")
            await outside.writer.drain()
        # A client that has left must not keep a model's answer running.
        while await inside.reader.read(_CHUNK_BYTES):
            pass

    steps = [
        asyncio.create_task(send_body()),
        asyncio.create_task(network.copy(outside.reader, inside.writer)),
    ]
    try:
        await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for step in steps:
            step.cancel()
        await asyncio.gather(*steps, return_exceptions=True)


async def _read_head(parser: h11.Connection, inside: Stream) -> h11.Event | None:
    """None if the head is too long. h11's own limit depends on how the bytes arrive."""
    room = limits.PROXY_HEAD_BYTES
    while room:
        data = await inside.reader.read(room)
        room -= len(data)
        parser.receive_data(data)
        event = parser.next_event()
        if isinstance(event, h11.Event):
            return event
    return None


async def _next_event(parser: h11.Connection, inside: Stream) -> h11.Event:
    while True:
        event = parser.next_event()
        if isinstance(event, h11.Event):
            return event
        parser.receive_data(await inside.reader.read(_CHUNK_BYTES))


def _respond(inside: Stream, status: str, text: str) -> None:
    body = f"{text}\n".encode(errors="replace")
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    inside.writer.write(head.encode() + body)
