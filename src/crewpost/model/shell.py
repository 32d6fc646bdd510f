"""Splitting a shell command into the simple commands that it would run, for the policy.

This is no shell parser. It reads plain commands exactly and calls everything else opaque, which
no rule allows.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      (?P<blank>[ \t]+)
    | (?P<discard>(?:[12]?>&[12]|[12&]?>[ ]*/dev/null)(?=[ \t\n;&|]|$))
    | (?P<separator>[;&|\n])
    | (?P<continuation>\\\n)
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\]|\\.)*+)"
    | \\(?P<escaped>.)
    | (?P<plain>[^ \t\n;&|'"\\$`(){}<>\#\x00-\x1f]+)
    | (?P<special>.)
    """,
    re.VERBOSE | re.DOTALL,
)
_NESTING = re.compile(r"\$\(|[`(){}<>]")
_REDIRECTION = re.compile(r"""(?:(?<!\S)\d+|&)?[<>]+[&|]?[ \t]*(?:"[^"]*"|'[^']*'|[^\s;&|<>'"])*""")
_ASSIGNMENT = re.compile(r"\w+\+?=")
_MOST_DEPTH = 8

# After one of these words, another command may begin.
_RUNNERS = re.compile(
    "!|bash|builtin|busybox|command|coproc|dash|do|doas|elif|else|env|eval|exec|find|flock|if|"
    "ionice|ksh|nice|nohup|npx|parallel|poetry|setsid|sh|ssh|stdbuf|strace|su|sudo|then|time|"
    "timeout|until|uv|uvx|watch|while|xargs|zsh"
)

Words = tuple[str, ...]


class Script(NamedTuple):
    """The simple commands of a shell script."""

    commands: list[Words]
    opaque: bool
    """The script expands, substitutes or redirects, so its words do not say all that it does."""


def split(text: str) -> Script:
    commands: list[Words] = []
    words: list[str] = []
    pieces: list[str] = []
    opaque = False
    for token in _TOKEN.finditer(text + "\n"):
        kind = token.lastgroup or "special"
        value = token[kind]
        if kind in ("blank", "discard", "separator"):
            if pieces:
                words.append("".join(pieces))
                pieces = []
            if kind == "separator" and words:
                commands.append(tuple(words))
                words = []
        elif kind == "double":
            without_escapes = re.sub(r"(?s)\\.", "", value)
            if "$" in without_escapes or "`" in without_escapes:
                opaque = True
            pieces.append(re.sub(r'\\([$`"\\])|\\\n', lambda match: match[1] or "", value))
        elif kind != "continuation":
            if kind == "special":
                opaque = True
            pieces.append(value)
    if pieces or words:
        # A final backslash has swallowed the newline.
        return Script([*commands, (*words, "".join(pieces))], True)
    return Script(commands, opaque)


def suspects(text: str, depth: int = 0) -> Iterator[Words]:
    """Whatever in the text may run as a command, erring towards too much."""
    script = split(text)
    commands = script.commands
    if script.opaque:
        flattened = _NESTING.sub("\n", re.sub(r"""\$?['"]""", "", text))
        commands = (
            commands + split(flattened).commands + split(_REDIRECTION.sub(" ", text)).commands
        )
    for words in commands:
        start = next((i for i, word in enumerate(words) if not _ASSIGNMENT.match(word)), None)
        if start is None:
            continue
        yield words[start:]
        if _RUNNERS.fullmatch(program(words[start])):
            for index in range(start + 1, min(len(words), start + 64)):
                yield words[index:]
                if depth < _MOST_DEPTH and re.search(r"[\s;&|]", words[index]):
                    yield from suspects(words[index], depth + 1)


def program(word: str) -> str:
    return word.rpartition("/")[2]
