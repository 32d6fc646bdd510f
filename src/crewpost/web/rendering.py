"""Turns a template and its facts into a response."""

import hashlib
import shlex
from collections.abc import Mapping
from typing import NamedTuple

import jinja2
from starlette.requests import Request
from starlette.responses import Response

from crewpost.model import figures, plaintext, stamps
from crewpost.web import assets, looks, markup

REFRESH_HEADER = "Crewpost-Refresh"
"""Sent by a page that fetches itself again. Its value is the digest of what that page shows."""


class View(NamedTuple):
    """A template's name, and the values that it shows."""

    template: str
    facts: Mapping[str, object]
    status: int = 200


def is_refresh(request: Request) -> bool:
    return REFRESH_HEADER in request.headers


def render(view: View, **shared: object) -> bytes:
    html = _TEMPLATES.get_template(f"{view.template}.html").render({**shared, **view.facts})
    return markup.reveal(html).encode(errors="backslashreplace")


def respond(request: Request, view: View, **shared: object) -> Response:
    """A page that would not change is told only that."""
    content = render(view, **shared)
    digest = hashlib.sha256(content).hexdigest()
    if request.headers.get(REFRESH_HEADER) == digest:
        return Response(status_code=204)
    return Response(content, view.status, {"Crewpost-Digest": digest}, "text/html")


def load_templates() -> None:
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("crewpost.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "inline_script": assets.INLINE_SCRIPT,
    "look_of": looks.look_of,
    "modules": assets.MODULES,
}
_TEMPLATES.filters |= {
    "brief": plaintext.brief,
    "counted": figures.counted,
    "dollars": dollars,
    "duration": figures.duration,
    "iso": stamps.iso,
    "markdown": markup.markdown,
    "number": "{:,}".format,
    "output": markup.output,
    "quoted": shlex.quote,
    "verbatim": markup.verbatim,
}
