"""What a model is told about its permissions: at the start, and when something is denied."""

from collections.abc import Sequence
from typing import NamedTuple

from crewpost.sandbox.needs import Confinement
from crewpost.team.permissions.policy import Action

_SANDBOX = (
    "You work in a sandbox. You can write in your project folder, in /tmp and in a home folder of "
    "your own. The user's installed tools and the project's dependencies are there, but the user's "
    "other files, credentials and secret variables are not, so do not look for them. localhost is "
    "the sandbox's own: you can start servers on any port, and the user's servers are not on it. "
    "Other hosts are reached only through the HTTP proxy in $HTTPS_PROXY, which package managers, "
    "most HTTP clients and git over HTTPS use by themselves. SSH, ping and DNS lookups do not "
    "work. If a task needs something that you cannot reach, say so in your result."
)
_VENDORS_SANDBOX = (
    "Your shell commands run in a sandbox, which you cannot ask to leave. They can write only in "
    "your project folder and in $TMPDIR, and can reach only the hosts that you are allowed."
)
_UNASKED = (
    "Commands and edits need no permission. Hosts, and tools that act outside the sandbox such as "
    "a web search, need permission unless a rule allows them."
)
_ASKED = (
    "Without permission you may read in your project folder, change folders inside it, look with "
    "commands such as ls, cat, grep and git diff, and write scratch files in $TMPDIR. Any other "
    "command, edit, host or tool needs permission unless a rule allows it. Each part of a command "
    "line must be allowed, and no rule but run:* covers loops, $(...) or other variables."
)
_RULE_FORMS = (
    "In a rule, run: is a shell command, edit is writing in your project folder, read is reading "
    "any file, net: is a host, tool: is a tool, and * is any text."
)
_SOMEONE_IS_THERE = (
    "To get permission, just make the call. It then waits for the user, who may be away, so prefer "
    "what needs no permission."
)
_NOBODY_IS_THERE = "Nobody is there to give permission, so whatever needs it is denied at once."
_GIVE_UP = (
    'If the task cannot be done without it, call finish_task with outcome "failed" and name what '
    "you needed."
)
_INSTEAD = {
    "net": "Do not try to reach it in another way. Work with what is already installed or in the "
    "project.",
    "run": "Do not repeat it. Use the commands that your rules allow, written plainly.",
    "edit": "Do not write that file in another way. Scratch files belong in $TMPDIR.",
    "read": "Do not read it in another way. Work with the files in your project folder.",
}
_INSTEAD_OF_A_TOOL = "Do not call it again. Go on with your other tools."

NOBODY_TO_ASK = "No rule allows it, and nobody is there to ask."
STILL_UNANSWERED = "No rule allows it, and an earlier request for it went unanswered."


class Terms(NamedTuple):
    """What a member may do."""

    confinement: Confinement
    asks: bool
    """Commands and edits need a rule or an answer."""
    allow: Sequence[str]
    deny: Sequence[str]
    is_unattended: bool


def rules(terms: Terms) -> str:
    """The part of a model's standing instructions that says what it may do."""
    places = {Confinement.SANDBOX: _SANDBOX, Confinement.VENDOR: _VENDORS_SANDBOX}
    sentences = [places.get(terms.confinement), _ASKED if terms.asks else _UNASKED]
    if terms.allow:
        sentences.append(f"These rules allow: {_listed(terms.allow)}.")
    if terms.deny:
        sentences.append(f"These rules forbid, whatever else allows it: {_listed(terms.deny)}.")
    if terms.allow or terms.deny:
        sentences.append(_RULE_FORMS)
    sentences.append(_NOBODY_IS_THERE if terms.is_unattended else _SOMEONE_IS_THERE)
    return " ".join(filter(None, sentences))


def denial(action: Action, reason: str, allow: Sequence[str]) -> str:
    """The reason, followed by what the model can do instead."""
    sentences = [reason, _INSTEAD.get(action.kind, _INSTEAD_OF_A_TOOL)]
    of_its_kind = [rule for rule in allow if rule.lower().startswith(f"{action.kind}:")]
    if of_its_kind:
        sentences.append(f"These rules allow: {_listed(of_its_kind)}.")
    return " ".join([*sentences, _GIVE_UP])


def connection_refused(host: str, reason: str) -> str:
    return f"The sandbox refused a connection to {host}. {reason}"


def connection_allowed(host: str) -> str:
    return f"The user has allowed {host}. If a command timed out on that host, run it again."


def _listed(rules: Sequence[str]) -> str:
    return ", ".join(f"`{rule}`" for rule in dict.fromkeys(rules))
