"""What `crewpost doctor` finds."""

from collections.abc import Callable
from typing import NamedTuple


class Finding(NamedTuple):
    """Something that is wrong, or worth knowing."""

    kind: str
    text: str
    remedy: str
    problem: bool = True
    fix: Callable[[], object] | None = None
