"""The tokens of each model call that Qwen Code makes, as its statistics tell them."""

from crewpost.backends.acp.preload import StatisticsMeter
from crewpost.backends.acp.session import Session
from crewpost.backends.acp.usage import usage_of
from crewpost.backends.vendor_settings import table
from crewpost.model.jsontext import Record

_MARK_OF_CONVERSATION = "########"
"""This stands between the session's id and the turn's number in the id of a prompt."""


class QwenUsageMeter(StatisticsMeter):
    """Reports the model calls of one Qwen Code process to its host."""

    def session_opened(self, session: Session) -> None:
        models = table(session.reply, "models")
        for model in models.get("availableModels") or ():
            if model["modelId"] == models.get("currentModelId"):
                self._host.model_chosen(table(model, "_meta").get("baseModelId") or model["name"])

    def statistics_changed(self, statistics: Record) -> None:
        if "call" not in statistics:
            return
        call = statistics["call"]
        counts = {
            "inputTokens": call["input_token_count"],
            "outputTokens": call["output_token_count"],
            "thoughtTokens": call["thoughts_token_count"],
            "cachedReadTokens": call["cached_content_token_count"],
            "totalTokens": call["total_token_count"],
        }
        is_side_call = _MARK_OF_CONVERSATION not in call["prompt_id"]
        self.model_called(usage_of(counts)._replace(model=call["model"], is_side_call=is_side_call))
