"""Others' text, made safe to look at."""

# Control characters, and the marks that reorder text, by which a command could look harmless.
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
