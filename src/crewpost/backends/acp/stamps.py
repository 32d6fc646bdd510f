"""Undoing the one key that some agents add to a project's settings whenever they read them.

Those settings are protected, so that change alone would have every task refused.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

from crewpost.backends import vendor_settings
from crewpost.errors import BadInput

_MOST_BYTES = 1 << 20


@contextmanager
def undone(folder: str, keys: Mapping[str, str]) -> Iterator[None]:
    """`keys` has the added key of each file. A file that has changed in more than that stays."""
    before = {}
    for name in keys:
        with suppress(OSError), _open(f"{folder}/{name}") as file:
            before[name] = file.read(_MOST_BYTES)
    try:
        yield
    finally:
        for name, original in before.items():
            with suppress(OSError, BadInput), _open(f"{folder}/{name}") as file:
                if _is_stamped(original, file.read(_MOST_BYTES), keys[name]):
                    file.seek(0)
                    file.write(original)
                    file.truncate()


def _open(path: str) -> BinaryIO:
    # The member can replace the file, and neither a link nor a pipe in its place is to be used.
    return open(os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "r+b")


def _is_stamped(original: bytes, current: bytes, key: str) -> bool:
    old, new = (
        vendor_settings.parse(content.decode("utf-8-sig", "replace"), key)
        for content in (original, current)
    )
    is_stamp_new = key in new and old.get(key) != new[key]
    return is_stamp_new and vendor_settings.without(old, key) == vendor_settings.without(new, key)
