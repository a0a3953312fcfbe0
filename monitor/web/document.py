"""The one HTML document. With data inside it is a report; without, it asks the daemon."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

_OURS = Path(__file__).with_name("static")
_SCRIPTS = ("text.js", "charts.js", "views.js", "upkeep.js", "app.js")


def document(data: bytes = b"") -> str:
    """`data` is JSON. Without a `<` it can end no element, and JSON has another way to spell it."""
    script, style = _assets()
    embedded = data.decode().replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy(live=not data)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>omega-monitor</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{embedded}</script>
<script>{script}</script>
</html>
"""


def policy(live: bool) -> str:
    """Nothing runs but our script, no text becomes markup, and only the daemon can be asked."""
    script, style = (b64encode(sha256(text.encode()).digest()).decode() for text in _assets())
    return (
        f"default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    ) + ("; connect-src 'self'" if live else "")


@cache
def _assets() -> tuple[str, str]:
    # Found and not imported: only its files are wanted, and importing it loads IPython.
    spec = find_spec("uplot")
    assert spec and spec.origin
    uplot = Path(spec.origin).with_name("static")
    script = _joined(uplot / "uPlot.iife.js", *(_OURS / name for name in _SCRIPTS))
    return f'"use strict";\n{script}', _joined(uplot / "uPlot.min.css", _OURS / "page.css")


def _joined(*paths: Path) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)
