"""Syntax colours."""

import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from html import escape
from itertools import islice
from pathlib import PurePosixPath

from markupsafe import Markup
from pygments import lexers
from pygments.lexer import Lexer
from pygments.token import Token, _TokenType
from pygments.util import ClassNotFound

_LONGEST_TEXT = 1_000_000
_LONGEST_LINE = 5_000
"""A longer line was written by a program, and some lexers take very long over such a line."""

# The first entry that covers a token gives it its class in the style sheet.
_CLASSES = {
    Token.Comment.Preproc: "keyword",
    Token.Comment: "comment",
    Token.Keyword.Constant: "constant",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.String: "string",
    Token.Number: "constant",
    Token.Name.Builtin: "constant",
    Token.Name.Attribute: "constant",
    Token.Name.Tag: "name",
    Token.Name.Function: "name",
    Token.Name.Class: "name",
    Token.Name.Decorator: "name",
    Token.Generic.Heading: "name",
    Token.Generic.Subheading: "name",
    Token.Generic.Inserted: "inserted",
    Token.Generic.Deleted: "deleted",
}


class ColoredFile:
    """A file's lines as HTML. It is coloured from its start, and only as far as it is read."""

    def __init__(self, path: str, text: str) -> None:
        self._coming = _colored_lines(text, _lexer_for_file(PurePosixPath(path).name))
        self._lines: list[Markup] = []
        self._mutex = threading.Lock()

    def lines(self, first: int, last: int) -> dict[int, Markup]:
        """By number, from 1. Lines past the file's end are left out."""
        with self._mutex:
            self._lines += islice(self._coming, max(last - len(self._lines), 0))
            return dict(enumerate(self._lines[first - 1 : last], first))


def color_block(code: str, language: str) -> Markup:
    return Markup("\n").join(_colored_lines(code, _lexer_for_language(language)))


def _colored_lines(text: str, lexer: Lexer | None) -> Iterator[Markup]:
    lines = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]
    if lexer is None or len(text) > _LONGEST_TEXT or max(map(len, lines)) > _LONGEST_LINE:
        yield from map(Markup.escape, lines)
        return
    # `get_tokens` would first change line ends and strip blank lines, and so renumber the lines.
    tokens = lexer.get_tokens_unprocessed("\n".join(lines) + "\n")
    plain_lines, html, covered = iter(lines), "", ""
    for _, kind, value in tokens:
        style = _class_of(kind)
        for index, piece in enumerate(value.split("\n")):
            if index:
                plain = next(plain_lines, None)
                if plain is None:
                    return
                # Some lexers drop or reorder text, and what is shown must be what is there.
                yield Markup(html) if covered == plain else Markup.escape(plain)
                html = covered = ""
            covered += piece
            shown = escape(piece)
            html += f'<span class="{style}">{shown}</span>' if style and piece else shown
    yield from map(Markup.escape, plain_lines)


@cache
def _class_of(kind: _TokenType) -> str | None:
    lineage = kind.split()
    return next((f"t-{name}" for parent, name in _CLASSES.items() if parent in lineage), None)


@lru_cache(maxsize=1_024)
def _lexer_for_file(name: str) -> Lexer | None:
    try:
        return lexers.get_lexer_for_filename(name)
    except ClassNotFound:
        return None


@lru_cache(maxsize=256)
def _lexer_for_language(name: str) -> Lexer | None:
    try:
        return lexers.get_lexer_by_name(name)
    except ClassNotFound:
        return None
