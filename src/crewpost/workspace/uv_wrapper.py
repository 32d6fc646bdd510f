"""A script that stands before uv on PATH, for the ways past a layer that no variable closes."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from crewpost.workspace.python_startup import LINKED_ENVIRONMENT

# A command may activate the user's environment again, or put a link to it in the workspace.
_ENVIRONMENT_GUARD = """\
if [ "${{VIRTUAL_ENV:-}}" -ef {prefix} ]; then
    export VIRTUAL_ENV={layer}
fi
if [ {layer} -ef {prefix} ]; then
    printf '%s\\n' {refusal} >&2
    exit 1
fi
"""

# With --system, `uv pip` passes over every virtual environment. What follows `run` is not uv's.
_DROP_SYSTEM_OPTION = """\
subcommand=
for word do
    shift
    case $word in
        pip | run) subcommand=${subcommand:-$word} ;;
        --system) [ "$subcommand" != pip ] || continue ;;
    esac
    set -- "$@" "$word"
done
"""


def uv_wrapper(uv: str, layers: Mapping[Path, Path]) -> str:
    """The script's text. `layers` has the layer for the prefix of each user's environment."""
    guards = [
        _ENVIRONMENT_GUARD.format(
            prefix=shlex.quote(str(prefix)),
            layer=shlex.quote(str(layer)),
            refusal=shlex.quote(LINKED_ENVIRONMENT.format(link=layer)),
        )
        for prefix, layer in layers.items()
    ]
    return "".join([*guards, _DROP_SYSTEM_OPTION, f'exec {shlex.quote(uv)} "$@"'])
