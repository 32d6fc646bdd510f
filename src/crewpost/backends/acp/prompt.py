"""What has happened during one prompt, as far as it decides whether another must follow."""

from crewpost.backends import prompts
from crewpost.backends.base import Host

_AFTER_DENIAL = "Go on with your work. Do not make the denied call again."


class PromptState:
    """Tracks the denials and the notes of one prompt.

    An answer in this protocol holds no words, so reasons and notes wait with the host. Most agents
    have some way to take them with a tool's result. For the others, a note needs a new prompt.
    Cancelling while the model thinks can make an agent forget the whole turn, so the prompt ends
    at the agent's next request, which is held back, or else when the agent ends it.
    """

    def __init__(self, host: Host, *, reports_each_reply: bool) -> None:
        self.asked: set[str] = set()
        """The calls that the agent has asked about."""
        self.is_held_for_note = False
        self.ends_with_denial = False
        """The model has not been heard since a denial. Some agents end their turn at one."""
        self._host = host
        self._reports_each_reply = reports_each_reply
        self._noted_call: str | None = None
        """The call that was approved with a note."""
        self._has_seen_result = False
        """The model has been given the result of the noted call."""

    @property
    def note_is_overdue(self) -> bool:
        return self._has_seen_result and self._host.has_notes

    def approved_with_note(self, call_id: str) -> None:
        self._noted_call = call_id
        self._has_seen_result = False

    def request_came(self, call_id: str) -> None:
        self.asked.add(call_id)
        if not self._host.has_notes:  # A tool's result has carried the note.
            self._noted_call = None
            self._has_seen_result = False

    def call_ended(self, call_id: str) -> None:
        # Holding back a call from the same reply would lose the approved call's result.
        if call_id == self._noted_call and not self._reports_each_reply:
            self._has_seen_result = True

    def model_replied(self) -> None:
        if self._noted_call is not None and self._reports_each_reply:
            self._has_seen_result = True

    def advice(self) -> str | None:
        """How the next prompt of the same turn ends, after the notes. None if the turn is over."""
        if self.is_held_for_note:
            return prompts.HELD_FOR_NOTE
        if self.ends_with_denial:
            return _AFTER_DENIAL
        if self._noted_call is not None and self._host.has_notes:
            return prompts.AFTER_NOTE
        return None
