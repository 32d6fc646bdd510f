"""HTTP to one forge: time and size limits, redirects, retries, rate limits and refusals."""

import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import httpx2
import msgspec

from crewpost.forge import replies
from crewpost.forge.errors import ForgeError, RateLimited, Unavailable
from crewpost.forge.tokens import Token
from crewpost.model.jsontext import Record, encode
from crewpost.model.limits import MIB
from crewpost.model.plaintext import brief

T = TypeVar("T")
Query = Mapping[str, str | int]

_RETRY_PAUSES = (1, 4, 15)
_MOST_REDIRECTS = 5
_CHECK_REMOTE = "If the repository has moved, change the remote's URL."
# GitHub asks for this pause after a rate limit that states no time.
_UNSTATED_PAUSE = 60


class Limits(NamedTuple):
    """What one request may take."""

    silence_seconds: float = 30
    reply_seconds: float = 120
    reply_bytes: int = 32 * MIB
    log_bytes: int = 256 * MIB
    """Of a download of which only the end is kept."""
    rate_limit_seconds: float = 120
    """A rate limit that ends later than this is reported, and not waited for."""


class Reply(NamedTuple):
    """A forge's whole answer to one request."""

    request: str
    """The method and the URL, for error messages."""
    status: int
    headers: httpx2.Headers
    body: bytes
    has_next_page: bool

    def read(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ForgeError(
                f"The reply to {self.request} cannot be read: {brief(str(error), 200)}.",
                "Check that no proxy or login page stands before the forge.",
            ) from None

    def complaint(self) -> str:
        """What the forge says is wrong, or "" if the reply is not in its usual form."""
        try:
            return self.read(replies.Complaint).text()
        except ForgeError:
            return ""


class Connection:
    """Makes requests to the API at one URL. No other origin is ever sent the token."""

    def __init__(
        self,
        url: str,
        token: Token | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        login_advice: str = "",
        limits: Limits | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.token = token
        self.login_advice = login_advice
        self._url = url
        self._limits = limits or Limits()
        self._sleep = sleep
        self._client = httpx2.Client(
            headers={"User-Agent": "crewpost", **(headers or {})},
            timeout=self._limits.silence_seconds,
        )

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, query: Query | None = None) -> Reply:
        return self.retrying(lambda: self._accepted(self.ask("GET", path, query=query)))

    def get_end(self, path: str, size: int) -> bytes:
        """The last bytes of a download that may be very large."""
        return self.retrying(lambda: self._accepted(self.ask("GET", path, last_bytes=size))).body

    def patch(self, path: str, body: Record) -> Reply:
        return self.retrying(lambda: self._accepted(self.ask("PATCH", path, body=body)))

    def post_once(self, path: str, body: Record) -> Reply:
        """Never tried again from here, since a request whose reply was lost may have arrived."""
        return self._accepted(self.ask("POST", path, body=body))

    def retrying(self, action: Callable[[], T]) -> T:
        """Repeats an action that is harmless to repeat, while the forge is unavailable."""
        for pause in _RETRY_PAUSES:
            try:
                return action()
            except RateLimited as error:
                if error.seconds > self._limits.rate_limit_seconds:
                    raise
                self._sleep(error.seconds)
            except Unavailable:
                self._sleep(pause)
        return action()

    def ask(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Record | None = None,
        last_bytes: int | None = None,
    ) -> Reply:
        """One request with its redirects. The reply may have any status."""
        name = f"{method} {self._url}{path}"
        content = None if body is None else encode(body)
        try:
            url = httpx2.URL(self._url + path, params=query)
            for _ in range(_MOST_REDIRECTS + 1):
                headers = self._headers_for(url, has_body=content is not None)
                with self._client.stream(method, url, headers=headers, content=content) as response:
                    if not response.has_redirect_location:
                        received = self._receive(name, response, last_bytes)
                        has_next = "next" in response.links
                        return Reply(
                            name, response.status_code, response.headers, received, has_next
                        )
                    url = self._redirect(name, method, url, response.headers["location"])
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            cause = self._without_token(brief(str(error), 200) or type(error).__name__)
            raise Unavailable(
                f"{name} got no answer: {cause}.", "Check your network, and try again."
            ) from None
        raise ForgeError(f"{name} was redirected over {_MOST_REDIRECTS} times.", _CHECK_REMOTE)

    def _headers_for(self, url: httpx2.URL, *, has_body: bool) -> dict[str, str]:
        headers = {"Content-Type": "application/json"} if has_body else {}
        if self.token and self._is_the_forge(url):
            headers["Authorization"] = f"Bearer {self.token.value}"
        return headers

    def _is_the_forge(self, url: httpx2.URL) -> bool:
        return url.origin == httpx2.URL(self._url).origin

    def _redirect(self, name: str, method: str, url: httpx2.URL, location: str) -> httpx2.URL:
        """The method is kept: Gitea answers a POST to a renamed repository with status 301."""
        target = url.join(location)
        is_download = method == "GET" and target.scheme in ("https", url.scheme)
        if not (is_download or self._is_the_forge(target)):
            place = self._without_token(brief(f"{target.scheme}://{target.host}"))
            raise ForgeError(f"{name} was redirected to {place}.", _CHECK_REMOTE)
        return target

    def _receive(self, name: str, response: httpx2.Response, last_bytes: int | None) -> bytes:
        limits = self._limits
        most = limits.reply_bytes if last_bytes is None else limits.log_bytes
        deadline = time.monotonic() + limits.reply_seconds
        received = bytearray()
        size = 0
        for chunk in response.iter_bytes():
            received += chunk
            size += len(chunk)
            if last_bytes is not None:
                del received[:-last_bytes]
            if size > most:
                raise ForgeError(f"The reply to {name} is larger than {most // MIB} MiB.")
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The reply to {name} took over {limits.reply_seconds:g} s.", "Try again later."
                )
        return bytes(received)

    def _accepted(self, reply: Reply) -> Reply:
        if 200 <= reply.status < 300:
            return reply
        complaint = brief(self._without_token(reply.complaint()), 300).rstrip(".")
        cause = f"{reply.request} failed with status {reply.status}"
        cause += f": {complaint}." if complaint else "."
        pause = _rate_limit_pause(reply, complaint)
        if pause is not None:
            remedy = f"The forge's rate limit ends in {math.ceil(pause / 60)} min. Try again then."
            raise RateLimited(cause, remedy, seconds=pause)
        if reply.status >= 500:
            raise Unavailable(cause, "Try again later.", status=reply.status)
        raise ForgeError(cause, self._remedy_for(reply.status), status=reply.status)

    def _remedy_for(self, status: int) -> str:
        if status not in (401, 403, 404):
            return ""
        if self.token is None:
            return f"No token was found. {self.login_advice}"
        if status == 401:
            return f"The token from {self.token.source} is wrong or has expired."
        return f"Check that the token from {self.token.source} has access to the repository."

    def _without_token(self, text: str) -> str:
        return text.replace(self.token.value, "[secret]") if self.token else text


def whole_number(headers: httpx2.Headers, name: str) -> int | None:
    value = headers.get(name, "")
    return int(value) if value.isascii() and value.isdigit() and len(value) < 13 else None


def _rate_limit_pause(reply: Reply, complaint: str) -> float | None:
    """For how long to make no request. None if the refusal is not a rate limit."""
    if reply.status not in (403, 429):
        return None
    stated = whole_number(reply.headers, "retry-after")
    if stated is not None:
        return max(stated, 1)
    reset = whole_number(reply.headers, "x-ratelimit-reset")
    if reset is not None and whole_number(reply.headers, "x-ratelimit-remaining") == 0:
        return max(reset - time.time(), 0) + 1
    if reply.status == 429 or "rate limit" in complaint.lower():
        return _UNSTATED_PAUSE
    return None
