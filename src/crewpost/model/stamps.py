"""Timestamps and ids in the forms that Claude Code writes."""

import os
import time


def iso(seconds: float) -> str:
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{whole}.{int(seconds % 1 * 1000):03}Z"


def seconds(timestamp: str) -> float | None:
    from datetime import datetime

    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (ValueError, OverflowError):
        return None


def new_id() -> str:
    """A version 7 UUID. These sort by time, so the ledger's index only grows at its end."""
    return _uuid(f"{time.time_ns() // 1_000_000:012x}{os.urandom(9).hex()}", version="7")


def derived_id(content: bytes) -> str:
    """A version 8 UUID that is the same whenever `content` is."""
    import hashlib

    return _uuid(hashlib.sha256(content).hexdigest(), version="8")


def _uuid(digits: str, version: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{version}{digits[12:15]}-8{digits[15:18]}-{digits[18:30]}"
