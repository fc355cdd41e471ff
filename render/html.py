"""What the pages that need no network have in common."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template


def digest(text: str) -> str:
    """By which a page's policy allows its own script or style, and no other."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def embedded_json(data: object) -> str:
    # With no `<` in it, no name can end the element that holds it.
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def filled_page(package: str | None, name: str, data: object, **parts: str) -> str:
    """NAME.html in the package, with NAME.css, NAME.js, the data and these parts in it."""
    page, style, script = (
        (files(str(package)) / f"{name}.{kind}").read_text("ascii") for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        parts, style=style, script=script, script_hash=digest(script), data=embedded_json(data)
    )
