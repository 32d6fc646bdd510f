"""Counts what one member's model uses, as it is used, and says when a cap is reached."""

from collections.abc import Callable, Sequence

from crewpost.backends import base, prices
from crewpost.backends.base import Unmetered
from crewpost.config.members import MemberSpec
from crewpost.model import usage
from crewpost.model.events.base import Event
from crewpost.model.events.members import ModelCalled, TurnStarted, TurnUsage
from crewpost.model.usage import Usage
from crewpost.runtime import budget
from crewpost.runtime.budget import Budget, OverBudget
from crewpost.runtime.worker.activity import ActivityReporter


class Meter:
    """Stores each model call at once: for the team, for the member and for its attempt."""

    def __init__(
        self,
        spec: MemberSpec,
        team_budget: Budget,
        activity: ActivityReporter,
        record: Callable[[Event], None],
        charge_attempt: Callable[[Usage], None],
    ) -> None:
        self._spec = spec
        self._budget = team_budget
        self._activity = activity
        self._record = record
        self._charge_attempt = charge_attempt
        self._has_cost_cap = bool(spec.caps.cost or team_budget.caps.cost)
        self.is_capped = self._has_cost_cap or bool(spec.caps.tokens or team_budget.caps.tokens)
        self._turn: Usage | None = None
        """What the open turn has used."""
        self._unbilled: list[Usage] = []
        """The calls since the program last stated its own total."""
        self._model = spec.settings.model

    @property
    def exhausted(self) -> str | None:
        """Which cap, the team's or the member's own, forbids another turn."""
        return self._budget.exhausted or self.own_cap_reached

    @property
    def own_cap_reached(self) -> str | None:
        return budget.reached(self._spec.name, self._spec.caps, self._activity.current.usage)

    @property
    def forbids_another_call(self) -> bool:
        """A turn that has begun may pass the caps on turns and time, but no other cap."""
        is_own_spent = budget.is_spent(self._spec.caps, self._activity.current.usage)
        # A program that reports its cost may yet do so for the calls that have no price.
        awaits_cost = self._spec.backend.reports_cost and bool(self._unbilled)
        is_unmetered = self._has_unpriced_calls and not awaits_cost
        return is_own_spent or self._budget.is_spent or is_unmetered

    def begin_turn(self) -> None:
        """A turn counts as it starts, so that members who start together cannot pass a cap."""
        if reason := self.exhausted:
            raise OverBudget(reason)
        self._store(Usage(turns=1))
        self._turn = Usage()
        self._unbilled = []
        self._record(TurnStarted())

    def refund_turn(self) -> None:
        """Takes back a turn that the model's provider did not let the member finish."""
        self._store(Usage(turns=-1))

    def end_turn(self) -> None:
        if self._turn is None:
            return
        used, self._turn = self._turn, None
        self._record(
            TurnUsage(
                input_tokens=used.input_tokens,
                output_tokens=used.output_tokens,
                cost_usd=used.cost_usd,
                cached_tokens=used.cached_tokens,
                provider=self._spec.backend.provider,
                model=self._model,
            )
        )

    def refuse_unmetered_turn(self, *, is_complete: bool) -> None:
        """Raises Unmetered if a cap applies, and the open turn cannot be counted against it."""
        if self._has_unpriced_calls:
            raise Unmetered(str(self._spec.no_price_error(self._model)))
        if self.is_capped and is_complete and self._turn and self._turn.tokens == 0:
            raise Unmetered(
                f"The agent of {self._spec.name} reports no tokens, so a limit on cost or tokens "
                "would never stop it. Upgrade the agent, or limit turns or time instead."
            )

    def choose_model(self, model: str) -> None:
        """Raises Unmetered if a cap on cost applies, and the model has no price."""
        self._model = model
        if self._has_cost_cap and not self._spec.can_price(model):
            raise Unmetered(str(self._spec.no_price_error(model)))

    def count_call(self, call: base.Usage) -> None:
        self._model = call.model or self._model
        priced = self._priced(call)
        self._unbilled.append(priced)
        self._store(priced)
        self._record(
            ModelCalled(
                provider=self._spec.backend.provider,
                model=self._model,
                input_tokens=call.input_tokens,
                output_tokens=call.output_tokens,
                cached_tokens=call.cache_read_tokens,
                cost_usd=priced.cost_usd,
            )
        )

    def correct(self, totals: Sequence[base.Usage]) -> None:
        """Replaces the calls since the last correction with the program's own totals."""
        calls, self._unbilled = self._unbilled, []
        counted = usage.total(calls) or Usage()
        billed = usage.total(self._priced(total, max(len(calls), 1)) for total in totals)
        if billed is None or billed.tokens == 0:
            return
        # Each call was priced at its own size, which an estimate from the sum cannot better.
        is_estimate = billed.estimated_tokens > 0
        if not (is_estimate and billed.counts == counted.counts and not counted.unpriced_tokens):
            self._store(billed.minus(counted))

    @property
    def _has_unpriced_calls(self) -> bool:
        return self._has_cost_cap and self._turn is not None and self._turn.unpriced_tokens > 0

    def _priced(self, used: base.Usage, calls: int = 1) -> Usage:
        counts = Usage(
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cached_tokens=used.cache_read_tokens,
        )
        if self._spec.price:
            estimate: float | None = self._spec.price.of(used)
        elif used.cost_usd is not None:
            return counts.replace(cost_usd=used.cost_usd)
        else:
            estimate = prices.list_price(used._replace(model=used.model or self._model), calls)
        if estimate is None:
            return counts.replace(unpriced_tokens=counts.tokens)
        return counts.replace(cost_usd=estimate, estimated_tokens=counts.tokens)

    def _store(self, more: Usage) -> None:
        self._budget.spend(more)
        self._activity.add_usage(more)
        self._charge_attempt(more)
        if self._turn is not None:
            self._turn = self._turn.plus(more)
