"""`ask`."""

import argparse
import sys

from crewpost.cli import output, run
from crewpost.cli.command import (
    FAILED,
    NOTHING_CAME,
    RULES,
    Command,
    Options,
    argument,
    seconds,
    switch,
)
from crewpost.model import limits
from crewpost.model.jsontext import Record
from crewpost.runtime import asking
from crewpost.runtime.startup import open_run
from crewpost.system import posix


def ask(options: Options) -> int:
    material = sys.stdin.read(limits.MESSAGE_BYTES + 1) if options.stdin else ""
    if options.diff:
        material += asking.diff_of(options.diff, trusted=options.trust)
    if options.unanimous and not options.choices:
        options.usage_error("--unanimous needs --choices")
    question = asking.Question(options.question, material, options.choices, options.unanimous)
    panel = asking.panel(
        question,
        options.agent,
        options.file,
        seconds=options.timeout,
        tokens=options.max_tokens,
        policy={"allow": options.allow, "deny": options.deny},
        trusted=options.trust,
    )
    with open_run(panel) as opened:
        try:
            verdict = asking.verdict(question, run.supervise(opened, sys.stderr))
        finally:
            # The team is deleted, but its log stays.
            opened.team.discard()
    if not options.json:
        output.show(_render(verdict))
    line = ""
    if question.choices:
        if verdict["answers"] and not verdict["decision"]:
            verdict |= _decision_by_user(question, verdict)
        line = "The votes do not decide it, so it is yours to decide."
        if verdict["decision"]:
            line = f"Decided by {verdict['decided_by']}: {verdict['decision']}"
    output.result(options.json, verdict, line)
    if not verdict["ok"]:
        return FAILED
    return NOTHING_CAME if question.choices and not verdict["decision"] else 0


def _render(verdict: Record) -> str:
    blocks = [f"{a['member']}:\n{output.indented(a['answer'])}" for a in verdict["answers"]]
    blocks += [
        f"{f['member']} failed:\n{output.indented(f['reason'])}" for f in verdict["failures"]
    ]
    asked = sorted(verdict["answers"] + verdict["failures"], key=lambda entry: entry["member"])
    used = [
        f"{each['member']} used {output.usage(each['usage'])}." for each in asked if each["usage"]
    ]
    if used:
        blocks.append("\n".join(used))
    return "\n\n".join(blocks)


def _decision_by_user(question: asking.Question, verdict: Record) -> Record:
    """Asks the user at a terminal. The result is empty if the user does not decide."""
    votes = ", ".join(f"{choice}: {verdict['votes'].get(choice, 0)}" for choice in question.choices)
    while sys.stderr.isatty() and posix.owns_terminal(0):
        output.write(f"The votes are {votes}. Your decision: ", sys.stderr)
        sys.stderr.flush()
        typed = sys.stdin.readline()
        choice = question.vote_in(typed)
        if choice:
            return {"decision": choice, "decided_by": "the user"}
        if not typed.strip():
            break
    return {}


def two_or_more(text: str) -> list[str]:
    choices = list(filter(None, map(str.strip, text.split(","))))
    distinct = {choice.casefold() for choice in choices}
    if len(choices) < 2 or len(distinct) < len(choices):
        raise argparse.ArgumentTypeError(f"{text!r} is not two or more different choices: use A,B")
    return choices


COMMANDS = {
    "ask": Command(
        ask,
        argument("question", metavar="QUESTION"),
        argument(
            "--agent",
            action="append",
            default=[],
            metavar="BACKEND[:ANGLE]",
            help="repeats; default: every agent CLI that is installed",
        ),
        argument("--file", metavar="FILE", help="ask the members of this team file"),
        argument("--diff", nargs="?", const="HEAD", metavar="REVISION", help="add `git diff`"),
        switch("--trust", "let the folder's programs and agent settings run"),
        switch("--stdin", "add standard input"),
        argument("--choices", type=two_or_more, default=[], metavar="A,B", help="put it to a vote"),
        switch("--unanimous", "a majority is not enough"),
        argument(
            "--timeout",
            type=seconds,
            default=600.0,
            metavar="SECONDS",
            help="for each agent; default: 600",
        ),
        argument("--max-tokens", type=int, default=5_000_000, metavar="N", help="for all together"),
        *RULES,
        example='ask "Is this safe to ship?" --diff --choices yes,no',
    )
}
