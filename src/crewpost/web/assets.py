"""The page's scripts, style sheets and logo."""

import base64
import hashlib
from pathlib import Path

FILES = {path.name: path for path in sorted(Path(__file__).with_name("static").iterdir())}
_INLINE = "reload.js"

MODULES = [name for name in FILES if name.endswith(".js") and name != _INLINE]
INLINE_SCRIPT = FILES[_INLINE].read_text(encoding="utf-8")
INLINE_SCRIPT_DIGEST = base64.b64encode(hashlib.sha256(INLINE_SCRIPT.encode()).digest()).decode()
"""The security policy lets the inline script run by this digest, and no other."""
