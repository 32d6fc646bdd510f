"""The agents and models that the user chooses on the command line."""

from collections.abc import Sequence
from typing import NamedTuple

from crewpost import backends
from crewpost.backends.base import Settings
from crewpost.config import roles
from crewpost.errors import BadInput
from crewpost.model.jsontext import Record


class AgentChoice(NamedTuple):
    """An agent CLI, and the model that it is to use in place of its own."""

    agent: str
    model: str | None = None

    @classmethod
    def parse(cls, text: str) -> "AgentChoice":
        """Reads `codex` or `claude/opus`."""
        agent, _, model = text.partition("/")
        return cls(agent.strip().lower(), model.strip() or None)

    @classmethod
    def of_member(cls, table: Record) -> "AgentChoice":
        return cls(table["backend"], table.get("model"))

    def __str__(self) -> str:
        return f"{self.agent}/{self.model}" if self.model else self.agent

    def member_table(self) -> Record:
        """What a team file would say about a member that is this agent."""
        if self.model is None:
            return {"backend": self.agent}
        return {"backend": self.agent, "model": self.model}


class Lineup(NamedTuple):
    """Which agent leads, which agents do the tasks, and which agent reviews them."""

    lead: AgentChoice
    workers: tuple[AgentChoice, ...]
    reviewer: AgentChoice | None

    def reviewer_tables(self) -> Record:
        """The reviewer's entry among a team file's members, if there is a reviewer."""
        if self.reviewer is None:
            return {}
        return {roles.REVIEWER: self.reviewer.member_table() | {"role": roles.REVIEWER}}


def choose(
    folder: str,
    *,
    workers: Sequence[str] = (),
    lead: str | None = None,
    reviewer: str | None = None,
    model: str | None = None,
) -> Lineup:
    """Without `workers`, every installed agent does tasks. The first of them leads by default."""
    chosen = [_installed(text, folder) for text in workers]
    chosen = chosen or [AgentChoice(agent) for agent in installed(folder)]
    leading = _installed(lead, folder) if lead else chosen[0]
    reviewing = _installed(reviewer, folder) if reviewer else None
    if model is None:
        return Lineup(leading, tuple(chosen), reviewing)

    agents = list(dict.fromkeys(choice.agent for choice in chosen))
    if lead is None and len(agents) > 1:
        raise BadInput(
            f"--model {model} does not say which of {', '.join(agents)} is to use that model.",
            f"Choose one agent with `--agent {agents[0]}`, or write `--agent AGENT/{model}`.",
        )

    def with_model(choice: AgentChoice) -> AgentChoice:
        is_meant = choice.agent == leading.agent and choice.model is None
        return choice._replace(model=model) if is_meant else choice

    return Lineup(
        with_model(leading),
        tuple(map(with_model, chosen)),
        with_model(reviewing) if reviewing else None,
    )


def installed(folder: str) -> list[str]:
    """The agent CLIs that are on PATH. There is at least one."""
    agents = backends.installed_agents(folder)
    if not agents:
        raise BadInput("None of claude, codex and gemini is on PATH.", "Install one, and log in.")
    return agents


def _installed(text: str, folder: str) -> AgentChoice:
    choice = AgentChoice.parse(text)
    backend = backends.find(choice.agent)
    if not backend.is_model or choice.agent == "acp":
        raise BadInput(
            f"{choice.agent!r} is not the name of an agent CLI.",
            "Name one such as claude, codex or gemini, or describe the member in a team file.",
        )
    backend.check(Settings(folder))
    return choice
