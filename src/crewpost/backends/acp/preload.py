"""Loading `preload.cjs` into an agent, which then tells its statistics at each model call."""

import json
import shutil
from pathlib import Path
from typing import ClassVar

from crewpost.backends.acp.backend import AcpBackend
from crewpost.backends.acp.usage import UsageMeter
from crewpost.backends.base import Host, Launch, Unmetered
from crewpost.model.jsontext import Record

_LOADED = "_crewpost/loaded"
_STATISTICS = "_crewpost/statistics"
_NOT_LOADED = (
    "The agent has not loaded crewpost's script from NODE_OPTIONS, so a limit on cost or tokens "
    "would not hold. Have Node run the agent with that variable, or limit turns or time instead."
)


class StatisticsMeter(UsageMeter):
    """Counts from the agent's statistics. Without the script, it counts what the protocol tells."""

    def __init__(self, host: Host, *, has_script: bool) -> None:
        super().__init__(host)
        self._has_script = has_script

    def statistics_changed(self, statistics: Record) -> None:
        raise NotImplementedError

    def notified(self, method: str, parameters: Record) -> None:
        if method == _STATISTICS:
            self.statistics_changed(parameters)

    def updated(self, update: Record) -> None:
        if not self._has_script:
            super().updated(update)

    def chunk_counted(self, counts: Record) -> None:
        if not self._has_script:
            super().chunk_counted(counts)


class PreloadedBackend(AcpBackend):
    """An agent whose `command` has the variables of `install`. A wrapper may drop them."""

    meter_class: ClassVar[type[StatisticsMeter]]

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._has_script = False

    async def start(self, launch: Launch) -> None:
        self._has_script = False
        await super().start(launch)

    def extension_notified(self, method: str, parameters: Record) -> None:
        if method == _LOADED:
            self._has_script = True
        super().extension_notified(method, parameters)

    def usage_meter(self, launch: Launch) -> UsageMeter:
        if self.host.is_capped and not self._has_script:
            raise Unmetered(_NOT_LOADED)
        return self.meter_class(self.host, has_script=self._has_script)


def install(launch: Launch) -> dict[str, str]:
    """Puts the script where the member can read it. Returns the variables that load it."""
    path = Path(launch.private_folder, "preload.cjs")
    shutil.copyfile(Path(__file__).with_name(path.name), path)
    users_options = launch.environment.get("NODE_OPTIONS", "")
    quoted_path = json.dumps(str(path), ensure_ascii=False)
    return {
        "NODE_OPTIONS": f"{users_options} --require {quoted_path}",
        "CREWPOST_NODE_OPTIONS": users_options,
    }
