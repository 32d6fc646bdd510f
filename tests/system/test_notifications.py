"""Both watchers see both ways of writing a file. macOS uses the portable one."""

import pytest

from crewpost.system import notifications
from support.project import until


@pytest.mark.parametrize("watch", [notifications.watch, notifications.portable_watcher])
def test_a_write_and_a_rename_are_seen_until_it_is_stopped(home, watch):
    seen = set()
    watcher = watch(str(home), seen.add)
    for name in ("written", "draft"):
        (home / name).write_text("[]")
    (home / "draft").rename(home / "renamed")
    until(lambda: seen >= {"written", "renamed"})
    watcher.stop()
    until(lambda: not watcher.is_alive())
