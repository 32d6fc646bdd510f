"""The tokens of each model call that Gemini CLI makes, as its statistics tell them."""

from collections import Counter

from crewpost.backends.acp.preload import StatisticsMeter
from crewpost.backends.acp.session import Session
from crewpost.backends.base import Host, Usage
from crewpost.model.jsontext import Record

_ALIASES = ("auto", "pro", "flash")
_ROLE_OF_CONVERSATION = "main"


class GeminiUsageMeter(StatisticsMeter):
    """Reports the model calls of one Gemini CLI process to its host."""

    def __init__(self, host: Host, *, has_script: bool) -> None:
        super().__init__(host, has_script=has_script)
        self._totals: dict[tuple[str, str], Counter[str]] = {}
        """The tokens that have been reported, by model and by the role of the calls."""

    def session_opened(self, session: Session) -> None:
        model = (session.reply.get("models") or {}).get("currentModelId") or ""
        # With an alias, Gemini picks one of its own models for each call.
        if model and not model.startswith(_ALIASES):
            self._host.model_chosen(model)

    def statistics_changed(self, statistics: Record) -> None:
        for model, of_model in statistics["models"].items():
            for role, of_role in of_model["roles"].items():
                self._count(model, role, Counter(of_role["tokens"]))

    def _count(self, model: str, role: str, total: Counter[str]) -> None:
        added = total - self._totals.get((model, role), Counter())
        self._totals[model, role] = total
        if not added:
            return
        call = Usage(
            input_tokens=added["prompt"] + added["tool"],
            output_tokens=added["candidates"] + added["thoughts"],
            model=model,
            cache_read_tokens=added["cached"],
            is_side_call=role != _ROLE_OF_CONVERSATION,
        )
        self.model_called(call)
