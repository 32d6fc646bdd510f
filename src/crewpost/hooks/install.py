"""Adding crewpost's hooks to a CLI's settings, and taking them out, with all else left as it is."""

import os
import shlex
import sys

from crewpost.errors import BadInput
from crewpost.hooks.quick import WAIT
from crewpost.hooks.vendors import Vendor
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.store.disk import Disk
from crewpost.team.admin import hook_settings

_WEEK = 7 * 86_400


def apply(name: str, vendor: Vendor, *, remove: bool = False) -> bool:
    """Returns whether the file changed."""
    # The file may be a link into the user's dotfiles.
    path = os.path.realpath(vendor.file)
    before = _read(path)
    hooks = {}
    for event, groups in before.get("hooks", {}).items():
        kept = _without_ours(groups) if isinstance(groups, list) else groups
        if kept or kept == groups:
            hooks[event] = kept
    for event in () if remove else vendor.events:
        if not isinstance(hooks.setdefault(event, []), list):
            raise BadInput(f"{path}: hooks.{event} is not a list.", "Make it a list, and retry.")
        hooks[event] = [*hooks[event], {"hooks": _hooks(name, vendor, event)}]
    after = before | {"hooks": hooks}
    if not hooks and before.get("hooks") != {}:
        del after["hooks"]
    if after == before:
        return False
    disk = Disk(sync=True)
    disk.make_folder(os.path.dirname(path), 0o700)
    disk.replace(path, jsontext.encode_indented(after) + b"\n")
    return True


def _hooks(name: str, vendor: Vendor, event: str) -> list[Record]:
    command = f"{shlex.quote(sys.executable)} -P {hook_settings.MARK}{name}"
    hooks = [{"type": "command", "command": f"{command} {event}", "timeout": vendor.timeout}]
    if name == "claude" and event in ("SessionStart", vendor.turn_end):
        # `async` keeps a version that knows no `asyncRewake` from waiting for it.
        waking = {"async": True, "asyncRewake": True, "timeout": _WEEK}
        hooks.append({"type": "command", "command": f"{command} {WAIT}", **waking})
    return hooks


def _without_ours(groups: list[object]) -> list[object]:
    kept = []
    for group in groups:
        if isinstance(group, dict) and isinstance(group.get("hooks"), list):
            hooks = group["hooks"]
            theirs = [hook for hook in hooks if hook_settings.MARK not in str(hook)]
            if hooks and not theirs:
                continue
            group = group | {"hooks": theirs}
        kept.append(group)
    return kept


def _read(path: str) -> Record:
    try:
        with open(path, "rb") as file:
            settings = jsontext.decode(file.read().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise BadInput(
            f"{path} is not plain JSON ({error}), so it was left as it is.",
            "Fix the file, or take its comments out, and try again.",
        ) from None
    if not (isinstance(settings, dict) and isinstance(settings.get("hooks", {}), dict)):
        raise BadInput(
            f"{path} does not have the form of settings.",
            "Make the file a JSON object whose `hooks` is an object, and try again.",
        )
    return settings
