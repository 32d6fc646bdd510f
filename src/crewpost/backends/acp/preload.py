"""Loading `preload.cjs` into an agent, which then tells its statistics at each model call."""

import json
import shutil
from pathlib import Path

from crewpost.backends.base import Launch

NOTIFICATION = "_crewpost/statistics"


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
