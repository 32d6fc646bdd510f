"""Agents' words as HTML. Their Markdown may format text, but can neither hide it nor link."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from crewpost.model import plaintext
from crewpost.web import syntax

_LONGEST_FORMATTED = 100_000
_TERMINAL_COLOR = re.compile(r"\x1b\[[0-9;]*[mK]")
# The page's own headings are above these.
_HEADINGS = {"h1": "h4", "h2": "h5"}


@lru_cache(maxsize=512)
def markdown(text: str) -> Markup:
    if len(text) > _LONGEST_FORMATTED:
        return Markup("<pre>{}</pre>").format(output(text))
    tokens = _PARSER.parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = _HEADINGS.get(token.tag, "h6")
        # A table's alignment comes as a style, which the content security policy forbids.
        token.attrs.pop("style", None)
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))


def output(text: str) -> str:
    """What a program wrote for a terminal, without its colour codes."""
    return _TERMINAL_COLOR.sub("", text).replace("\r\n", "\n").rstrip()


def verbatim(text: str) -> Markup:
    """For a field that is edited, whose value must keep the characters that `reveal` spells out."""
    return Markup("".join(c if c.isprintable() else f"&#{ord(c)};" for c in escape(text)))


def reveal(html: str) -> str:
    """Spells out control characters, and the marks by which a command could look harmless."""
    lines = html.split("\n")
    return "\n".join(line if line.isprintable() else plaintext.safe(line) for line in lines)


def _code_block(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    block = tokens[index]
    label = block.info.strip()
    code = syntax.color_block(block.content.removesuffix("\n"), label)
    caption = Markup('<span class="language">{}</span>').format(label) if label else ""
    return Markup("<pre>{}<code>{}</code></pre>").format(caption, code)


def _link_start(*_: Any) -> str:
    return ""


def _link_end(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """A link becomes its words, followed by its address."""
    while tokens[index].type != "link_open":
        index -= 1
    stated = " ".join(str(value) for value in tokens[index].attrs.values())
    return Markup(' <span class="muted">({})</span>').format(stated)


_PARSER = MarkdownIt("commonmark", {"html": False, "breaks": True})
_PARSER.enable(["table", "strikethrough"]).disable(["autolink", "image", "reference"])
_PARSER.add_render_rule("fence", _code_block)
_PARSER.add_render_rule("link_open", _link_start)
_PARSER.add_render_rule("link_close", _link_end)
