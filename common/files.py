"""Small private files, such as secrets and a daemon's state."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, text: str, *, durably: bool = False) -> None:
    """Replaces the file whole, with one that only its owner can read."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            if durably:
                file.flush()
                os.fsync(descriptor)
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise
