"""Generated NATS credentials, as private files of environment variables."""

from __future__ import annotations

import re
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path

from stallscope.common.errors import StallscopeError
from stallscope.common.files import write_private


def credential(path: Path, user: str, urls: Sequence[str] = ()) -> str:
    """The password in the file, which is made if there is none. `urls`, if any, are written beside it."""
    if path.exists():
        saved = re.search(r"^STALLSCOPE_NATS_PASSWORD=(\w+)$", path.read_text(errors="replace"), re.M)
        if not saved:
            raise StallscopeError(f"{path} holds no password", "Delete the file to have a new one made")
        password = saved[1]
        if not urls:
            return password
    else:
        password = secrets.token_hex(24)
    variables = {"NATS": ",".join(urls), "NATS_USER": user, "NATS_PASSWORD": password}
    lines = [f"STALLSCOPE_{name}={shlex.quote(value)}\n" for name, value in variables.items() if value]
    write_private(path, "".join(lines))
    return password
