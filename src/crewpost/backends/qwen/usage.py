"""The tokens of each model call that Qwen Code makes, as its statistics tell them."""

from crewpost.backends.acp import preload
from crewpost.backends.acp.session import Session
from crewpost.backends.acp.usage import UsageMeter, usage_of
from crewpost.backends.vendor_settings import table
from crewpost.model.jsontext import Record

_MARK_OF_CONVERSATION = "########"
"""This stands between the session's id and the turn's number in the id of a prompt."""


class QwenUsageMeter(UsageMeter):
    """Reports the model calls of one Qwen Code process to its host."""

    def session_opened(self, session: Session) -> None:
        models = table(session.reply, "models")
        for model in models.get("availableModels") or ():
            if model["modelId"] == models.get("currentModelId"):
                self._host.model_chosen(table(model, "_meta").get("baseModelId") or model["name"])

    def updated(self, update: Record) -> None:
        """The protocol repeats the size of a call that the statistics have told."""

    def chunk_counted(self, counts: Record) -> None:
        """The protocol also repeats the counts of the conversation's own calls."""

    def notified(self, method: str, parameters: Record) -> None:
        if method != preload.NOTIFICATION or "call" not in parameters:
            return
        call = parameters["call"]
        counts = {
            "inputTokens": call["input_token_count"],
            "outputTokens": call["output_token_count"],
            "thoughtTokens": call["thoughts_token_count"],
            "cachedReadTokens": call["cached_content_token_count"],
            "totalTokens": call["total_token_count"],
        }
        is_side_call = _MARK_OF_CONVERSATION not in call["prompt_id"]
        self.model_called(usage_of(counts)._replace(model=call["model"], is_side_call=is_side_call))
