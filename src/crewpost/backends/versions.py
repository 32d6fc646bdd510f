"""Whether the agent CLIs on this machine are the versions that were tested."""

import re
import subprocess
from collections.abc import Iterator

from crewpost.backends import TESTED_VERSIONS
from crewpost.model.finding import Finding


def examine() -> Iterator[Finding]:
    for name, tested in TESTED_VERSIONS.items():
        try:
            said = subprocess.run(
                [name, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30
            )
        except (OSError, subprocess.TimeoutExpired):
            text = f"{name} is not on PATH, or does not start."
            yield Finding("missing_cli", text, "Install it if you want such members.", False)
            continue
        version = re.search(r"\d+\.\d+\.\d+", said.stdout.decode(errors="replace"))
        if not (version and version[0] in tested):
            text = f"{name} {version[0] if version else 'of no known version'} is untested."
            yield Finding("untested_cli", text, f"If it misbehaves, install {tested[-1]}.", False)
