"""Reads the dependencies that a checklist states in words, such as "(depends on T012, T013)"."""

import re
from collections.abc import Iterator

from crewpost.backlog.checklist import Checklist
from crewpost.backlog.items import Item, Progress
from crewpost.errors import BadInput
from crewpost.model import limits
from crewpost.model.plaintext import brief

_WAITS = r"depends? on|dependent on|dependenc(?:y|ies)|blocked by|requires|needs|after"
_DASH = r" ?(?:-|\u2013|\.\.|through|to) ?"
_IN_BRACKETS = re.compile(r"\((?:depends? on|blocked by):? ([^()]{1,500})\)", re.IGNORECASE)


class References:
    """Finds the items that a checklist's words name."""

    def __init__(self, checklist: Checklist, label_pattern: str) -> None:
        self._checklist = checklist
        self._items = list(checklist.items.values())
        self._places = {item.label.lower(): n for n, item in enumerate(self._items) if item.label}
        self._by_title = {_name_in(box.first_line): item for box, item in checklist.items.items()}
        self._by_title |= {_name_in(item.title): item for item in self._items}
        self._count = 0
        labels = rf"{label_pattern}(?:(?:{_DASH}|,? and | ?[,&+] ?){label_pattern})*+"
        self._span = re.compile(rf"({label_pattern})(?:{_DASH}({label_pattern}))?", re.IGNORECASE)
        # A number that a word follows, as in "requires 2 servers", names no item.
        self._phrase = re.compile(
            rf"\b(?:{_WAITS})[:*_ ]{{1,6}}(?:tasks? )?(?!\d[\d.]* +(?!and )[a-z])({labels})",
            re.IGNORECASE,
        )
        self._rule = re.compile(rf"({labels}):? (blocks?|depends? on) ({labels})", re.IGNORECASE)

    def link_items(self) -> None:
        """Makes each item wait for those that its own words name."""
        for item in self._items:
            text = " ".join(f"{item.title}\n{item.details}".split())
            phrases = self._phrase.findall(text)
            for phrase in phrases:
                item.after += [each for each in self._named(phrase, item.line) if each is not item]
            for found in _IN_BRACKETS.finditer(text):
                if not self._phrase.match(found[0], 1):
                    self._link_by_title(item, found[1])

    def link_by_rules(self) -> None:
        """Follows lines such as "T008 blocks T009, T015" that stand outside the items."""
        for line, paragraph in self._checklist.document.prose:
            rule = self._rule.match(paragraph.replace("*", ""))
            if rule is None:
                continue
            blockers, dependants = (
                list(self._named(rule[1], line)),
                list(self._named(rule[3], line)),
            )
            if rule[2].lower().startswith("depend"):
                blockers, dependants = dependants, blockers
            self._count_links(len(blockers) * len(dependants))
            for item in dependants:
                item.after += [blocker for blocker in blockers if blocker is not item]

    def _link_by_title(self, item: Item, words: str) -> None:
        blocker = self._by_title.get(_name_in(words))
        if blocker and blocker is not item:
            item.after.append(blocker)
        elif item.progress is Progress.OPEN:
            self._warn_of_unknown(item.line, words)

    def _named(self, phrase: str, line: int) -> Iterator[Item]:
        for first, last in self._span.findall(phrase):
            start, end = self._places.get(first.lower()), self._places.get((last or first).lower())
            if start is None or end is None or end < start:
                self._warn_of_unknown(line, f"{first} to {last}" if last else first)
            else:
                self._count_links(end + 1 - start)
                yield from self._items[start : end + 1]

    def _warn_of_unknown(self, line: int, words: str) -> None:
        told = f"names the dependency {brief(words, 60)!r}, which is ignored since it is no item."
        self._checklist.warn(line, told)

    def _count_links(self, more: int) -> None:
        self._count += more
        if self._count > limits.BACKLOG_LINKS:
            raise too_many_links()


def too_many_links() -> BadInput:
    return BadInput(
        f"Its items have more than {limits.BACKLOG_LINKS:,} dependencies in all.",
        "Split the backlog, or put one item between two large groups that follow each other.",
    )


def _name_in(words: str) -> str:
    """An item's words in the form in which they are compared."""
    return _IN_BRACKETS.sub("", words).strip("\"'`\u201c\u201d*.: ").casefold()
