"""Reads the common forms of a command line as steps, so that a rule can be fitted to each.

Beyond plain commands, it knows subshells, redirection, quoted here-documents and `$TMPDIR`. It
gives up on everything else, since the words would then not say all that the line does.
"""

import re
from typing import NamedTuple

from crewpost.model.shell import Words

_TEMPORARY = r"\$TMPDIR(?![\w\[:])|\$\{TMPDIR\}"
_TOKEN = re.compile(
    rf"""
      (?P<blank>[ \t]+)
    | (?P<continuation>\\\n)
    | (?P<duplication>[12]?>&[12](?=[ \t\n;&|)]))
    | <<[ ]*(?P<here>'\w+'|"\w+")(?=[ \t\n;&|)])
    | (?P<output>(?:(?<![^\s;&|()])[12]|&)?>>?(?![>&|(!]))
    | (?P<input><(?![<>&(]))
    | (?P<separator>[;&|\n])
    | (?P<opening>\((?!\())
    | (?P<closing>\))
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\$`]|\\[^\n]|{_TEMPORARY})*+)"
    | \\(?P<escaped>.)
    | (?P<temporary>{_TEMPORARY})
    | (?P<plain>[^ \t\n;&|'"\\$`(){{}}<>\#\x00-\x1f]+)
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_DOUBLE_QUOTES = re.compile(rf'\\([$`"\\])|{_TEMPORARY}')
_WORD_PIECES = ("single", "double", "escaped", "temporary", "plain")


class Step(NamedTuple):
    """One simple command, with the files to and from which it is redirected."""

    words: Words
    outputs: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()


class _Unclear(Exception):
    """The line has a form that is not known here."""


def steps(text: str, temporary_folder: str | None) -> list[Step] | None:
    """None if the line is not made of known forms alone."""
    try:
        return _Reader(f"{text}\n", temporary_folder).read()
    except _Unclear:
        return None


class _Reader:
    """Goes through one command line."""

    def __init__(self, text: str, temporary_folder: str | None) -> None:
        self._text = text
        self._position = 0
        self._temporary_folder = temporary_folder
        self._steps: list[Step] = []
        self._step = Step(())
        self._pieces: list[str] = []
        self._redirection: str | None = None
        self._delimiters: list[str] = []
        self._depth = 0
        self._takes_no_words = False

    def read(self) -> list[Step]:
        while self._position < len(self._text):
            token = _TOKEN.match(self._text, self._position)
            if token is None or token.lastgroup is None:
                raise _Unclear
            self._position = token.end()
            self._take(token.lastgroup, token[token.lastgroup])
        if self._pieces or self._step != Step(()) or self._depth or self._delimiters:
            raise _Unclear
        return self._steps

    def _take(self, kind: str, value: str) -> None:
        if kind in _WORD_PIECES:
            self._pieces.append(self._expanded(kind, value))
            return
        if kind == "continuation":
            # The shell would join what stands around it into other tokens, such as `$TMPDIRx`.
            if self._text[self._position - 3] not in " \t":
                raise _Unclear
            return
        if kind == "duplication" and self._pieces and value[0].isdigit():
            raise _Unclear
        self._end_word()
        if kind == "blank":
            return
        if self._redirection:
            raise _Unclear
        if kind in ("output", "input"):
            self._redirection = kind
            # To some shells `&>` ends the command, so no word may follow.
            self._takes_no_words |= value.startswith("&")
        elif kind == "here":
            self._delimiters.append(value[1:-1])
        elif kind == "opening":
            if self._step != Step(()) or self._takes_no_words:
                raise _Unclear
            self._depth += 1
        elif kind == "closing":
            if not self._depth:
                raise _Unclear
            self._end_step()
            self._depth -= 1
            self._takes_no_words = True
        elif kind == "separator":
            self._end_step()
            if value == "\n":
                self._skip_here_documents()

    def _expanded(self, kind: str, value: str) -> str:
        if kind == "temporary":
            return self._temporary()
        if kind == "double":
            return _IN_DOUBLE_QUOTES.sub(lambda match: match[1] or self._temporary(), value)
        return value

    def _temporary(self) -> str:
        # Without quotes, the shell would split or expand any other path.
        if not re.fullmatch(r"[\w/.+-]+", self._temporary_folder or ""):
            raise _Unclear
        return str(self._temporary_folder)

    def _end_word(self) -> None:
        if not self._pieces:
            return
        word, step = "".join(self._pieces), self._step
        if self._redirection == "output":
            self._step = step._replace(outputs=(*step.outputs, word))
        elif self._redirection == "input":
            self._step = step._replace(inputs=(*step.inputs, word))
        elif self._takes_no_words:
            raise _Unclear
        else:
            self._step = step._replace(words=(*step.words, word))
        self._pieces, self._redirection = [], None

    def _end_step(self) -> None:
        if self._step != Step(()):
            self._steps.append(self._step)
        self._step, self._takes_no_words = Step(()), False

    def _skip_here_documents(self) -> None:
        for delimiter in self._delimiters:
            end = re.compile(rf"^{delimiter}\n", re.MULTILINE).search(self._text, self._position)
            if end is None:
                raise _Unclear
            self._position = end.end()
        self._delimiters = []
