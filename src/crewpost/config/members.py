"""From a `[members.NAME]` table to members that can be started."""

from typing import NamedTuple

from crewpost import backends
from crewpost.backends import prices
from crewpost.backends.base import Backend, Settings
from crewpost.backends.prices import Price
from crewpost.config import roles, schema
from crewpost.config.agents import AgentChoice
from crewpost.config.sandbox import SandboxSettings
from crewpost.config.schema import Caps, MemberTable, MergeTable, PolicyTable, PriceTable, TeamCaps
from crewpost.errors import BadInput
from crewpost.model import names
from crewpost.team import membership
from crewpost.team.permissions.answers import PLAN
from crewpost.team.permissions.policy import Rule


class TeamDefaults(NamedTuple):
    """What holds for every member of a team, however it joins."""

    folder: str
    policy: PolicyTable
    caps: TeamCaps
    remote: str | None
    workspace: str
    setup: str | None
    check: str | None
    """For the tasks that have none of their own."""
    protect: tuple[str, ...]
    merge: MergeTable
    sandbox: SandboxSettings
    trusted: bool = True
    """False for a command that only looks, which must run no code from the folder."""
    reviewer: str | None = None
    """The member that reviews the tasks that name no reviewer."""
    agents: tuple[AgentChoice, ...] = ()
    """The agents that the user has chosen for a lead's members."""

    def agents_to_spawn(self) -> list[AgentChoice]:
        installed = backends.installed_agents(self.folder)
        return list(self.agents) or [AgentChoice(agent) for agent in installed]


class MemberSpec(NamedTuple):
    """One member as a run starts it, with the team's defaults filled in."""

    name: str
    group: str
    backend: type[Backend]
    settings: Settings
    timeout: float
    allow: list[str]
    deny: list[str]
    answer_timeout: float
    """0 if nobody is there to be asked."""
    plan: bool
    approves: bool
    """A lead that may answer tool and network requests, not only plans."""
    fallback: str | None
    caps: Caps
    backend_name: str
    worktree: bool
    setup: str | None
    check: str | None
    sandbox: SandboxSettings = SandboxSettings()
    asks_in_sandbox: bool = False
    read_only: bool = False
    price: Price | None = None
    role: str | None = None

    def for_one_question(self, seconds: float, tokens: int | None, turns: int) -> "MemberSpec":
        gap = self.backend.deny_gap(self.settings) if self.backend.is_model else None
        if gap:
            raise BadInput(f"{self.name} could not be kept from making changes.", gap)
        return self._replace(
            timeout=seconds,
            caps=Caps(tokens=tokens, turns=turns),
            read_only=True,
            plan=False,
            worktree=False,
            sandbox=SandboxSettings(),
            fallback=None,
            check=None,
        )

    @property
    def known_as(self) -> set[str]:
        """The names by which a task can be kept for this member."""
        return {self.name, self.group, self.role or self.group}

    @property
    def joiner(self) -> membership.Joiner:
        settings = self.settings
        return membership.Joiner(self.name, self.group, settings.folder, settings.model, self.role)

    @property
    def leads(self) -> bool:
        return self.name == names.LEAD

    @property
    def wants_sandbox(self) -> bool:
        if self.sandbox.stated is None:
            return self.backend.is_model and self.worktree
        return self.sandbox.stated

    def can_price(self, model: str | None) -> bool:
        """Whether the cost of the member's calls can be known. None is a model not yet named."""
        if self.price or self.backend.reports_cost:
            return True
        return self.backend.names_model if model is None else prices.is_listed(model)

    def no_price_error(self, model: str | None) -> BadInput:
        subject = f"The model {model!r}" if model else f"The model of {self.name}"
        return BadInput(
            f"{subject} has no known price, so the limit on cost would not hold.",
            f"State the dollars for a million tokens under [members.{self.group}], as in "
            "price = {input = 3, output = 15}, or limit tokens instead of cost.",
        )

    def answers(self, kind: str, asker: str) -> bool:
        """Whether this model may answer such a request."""
        return self.leads and asker != self.name and (kind == PLAN or self.approves)


def read_policy(raw: object) -> PolicyTable:
    policy = schema.convert(raw, PolicyTable)
    for rule in policy.allow + policy.deny:
        Rule.parse(rule)
    return policy


def answer_timeout(team: PolicyTable, own: PolicyTable) -> float:
    """If nobody is there for the team, nobody is there for any member."""
    if team.timeout == 0:
        return 0
    stated = team.timeout if own.timeout is None else own.timeout
    return schema.DEFAULT_ANSWER_SECONDS if stated is None else stated


def read_group(group: str, raw: object, defaults: TeamDefaults) -> list[MemberSpec]:
    membership.check_new_name(group)
    table = schema.convert(raw, MemberTable)
    backend = backends.find(table.backend)
    keys = (name for name in Settings._fields if name not in ("folder", "trusted"))
    given = {name: getattr(table, name) for name in keys}
    for name, value in given.items():
        if value is not None and name not in backend.accepts:
            raise _unsupported(name, table)
    with schema.place("policy"):
        own = read_policy(table.policy or {})
    with schema.place("limits"):
        caps = schema.convert(table.limits or {}, Caps)
    _check_lead(group, table, backend)
    settings = Settings(defaults.folder, trusted=defaults.trusted, **given)
    backend.check(settings)
    spec = MemberSpec(
        group,
        group,
        backend,
        settings,
        table.timeout,
        defaults.policy.allow + own.allow,
        defaults.policy.deny + own.deny,
        answer_timeout(defaults.policy, own),
        bool(table.plan),
        bool(table.approves),
        table.fallback,
        caps,
        table.backend.strip().lower(),
        (table.workspace or defaults.workspace) == "worktree",
        table.setup or defaults.setup,
        defaults.check,
        defaults.sandbox.extended_by(SandboxSettings.read(table, defaults.folder)),
        bool(defaults.policy.ask if own.ask is None else own.ask),
    )
    if table.price is not None:
        with schema.place("price"):
            spec = spec._replace(price=_read_price(table.price))
    if table.role:
        spec = _with_role(spec, names.check(table.role, "role"))
    if table.setup and not spec.worktree:
        raise BadInput(
            f"'setup' prepares a worktree, and {group} has none.", 'Add workspace = "worktree".'
        )
    if "\0" in f"{spec.setup}{spec.check}":
        raise BadInput("The set-up or the check holds a NUL character.", "Remove that character.")
    if backend.is_model:
        _check_enforceable(spec, defaults.caps)
    else:
        _check_program(table, is_sandboxed=spec.wants_sandbox)
    if (table.count or 1) == 1:
        return [spec]
    numbered = (f"{group}-{number + 1}" for number in range(table.count or 0))
    return [spec._replace(name=membership.check_new_name(name)) for name in numbered]


def _read_price(raw: object) -> Price:
    table = schema.convert(raw, PriceTable)
    cached_input = table.input if table.cached_input is None else table.cached_input
    return Price(table.input, table.output, cached_input)


def _with_role(spec: MemberSpec, name: str) -> MemberSpec:
    if not spec.backend.is_model:
        return spec._replace(role=name)
    settings = spec.settings
    role = roles.find(name, settings.folder, has_own_instructions=bool(settings.prompt))
    prompt = "\n\n".join(text for text in (role.instructions, settings.prompt) if text)
    settings = settings._replace(prompt=prompt or None)
    if spec.backend_name == "claude" and settings.model is None:
        settings = settings._replace(model=role.claude_model)
    deny = spec.deny + role.deny_rules(spec.backend_name)
    return spec._replace(role=name, settings=settings, deny=deny)


def _check_lead(group: str, table: MemberTable, backend: type[Backend]) -> None:
    lead = names.LEAD
    if names.fold(group) != lead:
        if table.approves is not None:
            raise BadInput(f"Only {lead} answers requests.", "Remove 'approves'.")
    elif group != lead:
        raise BadInput(f"{group!r} would share an inbox with {lead}.", f"Write it as {lead}.")
    elif not backend.is_model:
        raise BadInput(
            f"{lead} must use a model backend, but uses {table.backend!r}.",
            "Give this member another name.",
        )
    elif (table.count or 1) > 1:
        raise BadInput(f"A team has one {lead}, but 'count' is {table.count}.", "Remove 'count'.")
    elif table.plan:
        raise BadInput(f"{lead} approves plans, and so cannot need one.", "Remove 'plan'.")


def _check_program(table: MemberTable, *, is_sandboxed: bool) -> None:
    for key in ("policy", "plan", "limits", "price"):
        # In the sandbox, the `net:` rules of a policy bind a program too.
        if getattr(table, key) and not (key == "policy" and is_sandboxed):
            raise _unsupported(key, table)


def _unsupported(key: str, table: MemberTable) -> BadInput:
    return BadInput(
        f"The key {key!r} is not supported for the backend {table.backend!r}.", "Remove that key."
    )


def _check_enforceable(spec: MemberSpec, team_caps: TeamCaps) -> None:
    deny_gap = spec.backend.deny_gap(spec.settings) if spec.deny or spec.plan else None
    if deny_gap:
        raise BadInput("Deny rules and plans would not hold for this agent.", deny_gap)
    has_cost_cap = spec.caps.cost or team_caps.cost
    has_token_cap = spec.caps.tokens or team_caps.tokens
    cap_gap = spec.backend.cap_gap(spec.settings) if has_cost_cap or has_token_cap else None
    if cap_gap:
        raise BadInput("A limit on cost or tokens would not hold for this agent.", cap_gap)
    # The agent may take the model's name as an alias, so the name is judged once it has started.
    if has_cost_cap and not spec.can_price(None):
        raise spec.no_price_error(spec.settings.model)
