"""Others' text, made safe and short enough to look at."""

from collections.abc import Sequence

# These are the control characters, and the marks that could disguise a command by reordering it.
_ESCAPES = {
    code: f"\\x{code:02x}" if code < 0x100 else ascii(chr(code))[1:-1]
    for span in (
        range(0x09),
        range(0x0B, 0x20),
        range(0x7F, 0xA0),
        (0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF),
        range(0xE0000, 0xE0080),
        range(0x2028, 0x202F),
        range(0x2066, 0x206A),
    )
    for code in span
}


def safe(text: str) -> str:
    return text.translate(_ESCAPES)


def excerpt(text: str, length: int = 100_000) -> str:
    """As much of a text as is sure to fit in a message."""
    return text if len(text) <= length else f"{text[:length]}... [{len(text) - length:,} more]"


def brief(text: str, width: int = 100) -> str:
    """The text on one line, cut to the width."""
    flat = " ".join(text[: 4 * width].split())
    return flat if len(flat) <= width and len(text) <= 4 * width else f"{flat[: width - 3]}..."


def headline(text: str) -> str:
    """The text's first line, cut to the length of a subject."""
    lines = text.strip().splitlines()
    return excerpt(lines[0], 200) if lines else ""


def both_ends(text: str, length: int) -> str:
    """A long output's beginning and its end, which is where an error usually stands."""
    if len(text) <= length:
        return text
    head = length // 4
    left_out = f"\n[... {len(text) - length:,} characters are left out ...]\n"
    return text[:head] + left_out + text[head - length :]


def listed(names: Sequence[str]) -> str:
    """The first ten names, and how many more there are."""
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(names[:10]) + more
