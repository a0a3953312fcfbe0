"""The engine's version. Fitted arrays and checkpoints suit only the code that made them."""

from hashlib import sha256
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_SOURCES = sorted(path for part in ("engine", "stats") for path in (_PACKAGE / part).rglob("*.py"))
VERSION = sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:16]
