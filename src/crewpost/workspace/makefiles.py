"""The part of a Makefile that a check runs. This reads plain rules, and is no parser of make."""

import re
from collections.abc import Sequence

NAMES = ("GNUmakefile", "makefile", "Makefile")

_RULE = re.compile(
    r"^(?P<targets>[^\s#:=.][^#:=\n]*)::?(?![:=])(?P<needs>.*)(?P<recipe>(?:\n+\t.*)*)",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"^(?:export +)?(\w+) *[:?+]*= *(.*)", re.MULTILINE)
# `make test` may build the project first, and tasks are meant to change how that is done.
_CHECKING_TARGET = re.compile("test|check|lint|spec|unit|type|verify|mypy|ruff|cov")


def commands_of(makefile: str, targets: Sequence[str]) -> str | None:
    """The recipes of the targets, or else of the first rule. None if there is no such rule."""
    makefile = makefile.replace("\r\n", "\n").replace("\\\n", " ")
    rules = list(_RULE.finditer(makefile))
    wanted = list(targets)
    if rules and not wanted:
        wanted = rules[0]["targets"].split()
    recipes = []
    # The list grows as the targets' prerequisites are found.
    for target in wanted:
        for rule in rules:
            if target in rule["targets"].split():
                recipes.append(rule["recipe"])
                needs = rule["needs"].partition("#")[0].split()
                wanted += [each for each in needs if _is_a_check(each) and each not in wanted]
    if not recipes:
        return None
    # A line of a recipe may begin with a sign that is not the shell's.
    commands = re.sub(r"(?m)^\t[@+]*", "", "".join(recipes))
    return _with_programs(commands, makefile)


def _is_a_check(target: str) -> bool:
    is_file = "." in target or "/" in target
    return not is_file and bool(_CHECKING_TARGET.search(target))


def _with_programs(commands: str, makefile: str) -> str:
    """Writes out the variables that stand for a command's program, such as `$(PYTEST)`."""
    values = dict(_VARIABLE.findall(makefile)) | {"MAKE": "make"}
    return re.sub(r"(?m)^\$[({](\w+)[)}]", lambda use: values.get(use[1], use[0]), commands)
