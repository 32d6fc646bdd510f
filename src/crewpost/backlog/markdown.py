"""Finds the checkboxes and the comments in a Markdown document."""

import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from crewpost.errors import BadInput
from crewpost.model import limits

# Kiro marks an optional item with an asterisk, which formatters such as Prettier escape.
_BOX = re.compile(r"\[( *| ?[^\s\]] ?)\](?![(\[:])(\\?\*(?=\s))?\s*(.*)", re.DOTALL)
_BOX_LIKE = re.compile(r"[\s>]*+(?:[-*+•]|\d+[.)])?\s*+\\?\[[ xX~-]?\\?\](?![(\[:])")
_FRONT_MATTER = re.compile(r"---\n\w+:.*?\n---$", re.DOTALL | re.MULTILINE)
_SHORTEST_WRAPPED_LINE = 50
_COMMENT_START = re.compile("<!--")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


@dataclass(eq=False)
class Box:
    """A list item that begins with a checkbox."""

    mark: str
    """What stands in the box, in lower case. It is empty for a box that is not ticked."""
    is_optional: bool
    text: str
    """The item's first paragraph, on one line, without the details that it goes on with."""
    first_line: str
    """As much of the text as stands beside the box."""
    lines: range
    """All the item's lines, counted from 0."""
    body_start: int
    headings: tuple[str, ...]
    parent: "Box | None" = field(repr=False)
    numbered_list: int | None
    """The first line of the numbered list that holds the item, if one does."""
    children: list["Box"] = field(default_factory=list, repr=False)

    @property
    def line(self) -> int:
        return self.lines.start + 1


class Document:
    """The parts of a Markdown text that tell what is to be done."""

    def __init__(self, text: str) -> None:
        # Text that is pasted from a page has no-break spaces, which Markdown takes for letters.
        spaced = _without_front_matter(text).replace("\xa0", " ").expandtabs(4)
        self._lines = spaced.split("\n")
        self._box_lines = [n for n, line in enumerate(self._lines) if _BOX_LIKE.match(line)]
        if len(self._box_lines) > limits.TASKS:
            raise BadInput(f"It has more than {limits.TASKS:,} items.", "Split the backlog.")
        self.boxes: list[Box] = []
        self.code_blocks: list[tuple[int, str]] = []
        """Each fenced block with the number of its first line."""
        self.prose: list[tuple[int, str]] = []
        """Each paragraph outside the boxes with the number of its first line."""
        parser = MarkdownIt("commonmark", {"maxNesting": limits.NESTING}).disable("inline")
        self._read(parser.parse("\n".join(self._lines)))

    def details_of(self, box: Box, without: Collection[Box]) -> str:
        """What follows the box's text, apart from those of its children."""
        left_out = {number for child in box.children if child in without for number in child.lines}
        numbers = (n for n in range(box.body_start, box.lines.stop) if n not in left_out)
        return textwrap.dedent("\n".join(self._lines[n].rstrip() for n in numbers)).strip()

    def stray_boxes(self) -> list[tuple[int, str]]:
        """The lines that look like items, but are in a quote, code or comment, or in no list."""
        found = {box.lines.start for box in self.boxes}
        return [(n + 1, self._lines[n].strip()) for n in self._box_lines if n not in found]

    def _read(self, tokens: list[Token]) -> None:
        headings: dict[str, str] = {}
        blocks: list[Token] = []
        around: list[Box] = []
        for index, token in enumerate(tokens):
            if token.nesting > 0:
                blocks.append(token)
            elif token.nesting < 0:
                blocks.pop()
            if token.nesting or token.map is None:
                continue
            start = token.map[0]
            while around and start not in around[-1].lines:
                around.pop()

            if token.type == "fence":
                self.code_blocks.append((start + 1, token.content))
            elif token.type != "inline":
                continue
            elif [block.type for block in blocks] == ["heading_open"]:
                level = blocks[0].tag
                headings = {tag: text for tag, text in headings.items() if tag < level}
                headings[level] = token.content
            elif tokens[index - 2].type == "list_item_open" and _is_box(token, blocks):
                around.append(self._add_box(token, blocks, headings, around))
            elif not around:
                self.prose.append((start + 1, token.content))

    def _add_box(
        self, paragraph: Token, blocks: list[Token], headings: dict[str, str], around: list[Box]
    ) -> Box:
        holder, list_item = blocks[-3:-1]
        found = _BOX.match(paragraph.content)
        assert found
        title_lines = _title_lines(found[3].split("\n"))
        detail_count = found[3].count("\n") + 1 - len(title_lines)
        box = Box(
            mark=found[1].strip().lower(),
            is_optional=found[2] is not None,
            text=" ".join(" ".join(title_lines).split()),
            first_line=" ".join(title_lines[0].split()),
            lines=range(_lines_of(paragraph).start, _lines_of(list_item).stop),
            body_start=_lines_of(paragraph).stop - detail_count,
            headings=tuple(headings.values()),
            parent=around[-1] if around else None,
            numbered_list=_lines_of(holder).start if holder.tag == "ol" else None,
        )
        if box.parent:
            box.parent.children.append(box)
        self.boxes.append(box)
        return box


def has_box(text: str) -> bool:
    return any(line.lstrip()[:2] == "- " and _BOX_LIKE.match(line) for line in text.split("\n"))


def without_comments(text: str) -> str:
    """The text without its HTML comments. In code, a comment is shown to the reader, and stays."""
    starts = [found.start() for found in _COMMENT_START.finditer(text)]
    in_code = _comment_starts_in_code(text) if starts else set()
    kept = []
    position = 0
    for start in starts:
        comment = None if start < position or start in in_code else _COMMENT.match(text, start)
        if comment:
            kept.append(text[position:start])
            position = comment.end()
    return "".join([*kept, text[position:]])


def _comment_starts_in_code(text: str) -> set[int]:
    # The parser gives no positions within a line, so each comment is made to carry its own.
    marked = _COMMENT_START.sub(lambda found: f"<!--{found.start()}:", text)
    blocks = MarkdownIt("commonmark").enable("table").parse(marked)
    tokens = [token for block in blocks for token in block.children or [block]]
    code = [each.content for each in tokens if each.type in ("fence", "code_block", "code_inline")]
    return {int(start) for start in re.findall(r"<!--(\d+):", "\n".join(code))}


def _title_lines(lines: list[str]) -> list[str]:
    """A title may be wrapped, but a sentence below a short line begins the details."""
    for number, (line, following) in enumerate(pairwise(lines), start=1):
        if len(line) < _SHORTEST_WRAPPED_LINE and following.lstrip()[:1].isupper():
            return lines[:number]
    return lines


def _is_box(paragraph: Token, blocks: list[Token]) -> bool:
    is_quoted = any(block.tag == "blockquote" for block in blocks)
    return not is_quoted and _BOX.match(paragraph.content) is not None


def _lines_of(token: Token) -> range:
    assert token.map
    return range(*token.map)


def _without_front_matter(text: str) -> str:
    """The lines of the front matter stay as empty ones, so that every line keeps its number."""
    found = _FRONT_MATTER.match(text)
    return "\n" * found[0].count("\n") + text[found.end() :] if found else text
