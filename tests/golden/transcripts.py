"""Transcripts of commands on the store that guests made for tests/compatibility.

A transcript is a line `$ stallscope ...` followed by what that prints, for each command. After a change of
output that is meant, or to fill in a new command, run `python -m tests.golden.transcripts [REPORT...]` and
read the difference.
"""

import hashlib
import io
import json
import re
import shlex
import sys
import tempfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from stallscope.cli.main import run
from stallscope.schemas.batch import decode
from stallscope.store import open_store
from tests.compatibility.record import a_row_a_line
from tests.compatibility.upgrade import open_kept_store

KEPT = Path(__file__).parents[1] / "compatibility/releases/c67246a"
TRANSCRIPTS = sorted(Path(__file__).with_name("outputs").glob("*.txt"))
PROMPT = "$ stallscope "
# Of a longer output, only the start and a digest are kept.
MOST_LINES, MOST_BYTES, START_LINES = 120, 12_300, 6


@contextmanager
def guests_store(folder):
    with open_store(str(open_kept_store(KEPT, folder))) as store:
        store.insert([decode(path.read_bytes()) for path in sorted(KEPT.glob("*/*.batch"))])
        yield store


def commands(transcript):
    """Each command, and what it printed."""
    _, *parts = re.split(f"^{re.escape(PROMPT)}(.*)\n", transcript.read_text(), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def ran(store, command):
    """Its output, its errors and its status."""

    @contextmanager
    def lent(location):  # reopening the store would take most of the time
        yield store

    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with (
        patch("stallscope.store.open_store", lent),
        patch.dict("os.environ", TZ="UTC"),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        status = run([*shlex.split(command), "--store", "STORE", "--config", "/dev/null"])
    return out.buffer.getvalue(), err.getvalue(), status


def printed(store, command):
    output, errors, status = ran(store, command)
    ending = f"[status {status}]\n" if status else ""
    return f"{_readable(output, command)}{errors}{ending}\n"


def _readable(output, command):
    if re.search("--format (html|perfetto)", command) and output:
        return _digest(output)
    # A variance comes from a sum of floats, whose last digits depend on the order of the store's parts.
    text = re.sub(r"\b[0-9]{5,}\.[0-9]{2,}\b", lambda found: f"{float(found[0]):.6e}", output.decode())
    if "--format json" in command and text:
        text = a_row_a_line(json.loads(text), depth=3) + "\n"
    lines = text.splitlines(keepends=True)
    if len(lines) > MOST_LINES or len(text) > MOST_BYTES:
        return "".join(lines[:START_LINES]) + _digest(text.encode())
    return text


def _digest(output):
    return f"[{len(output):,} bytes, SHA-256 {hashlib.sha256(output).hexdigest()}]\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, guests_store(Path(scratch)) as opened:
        for path in TRANSCRIPTS:
            if path.stem in sys.argv[1:] or len(sys.argv) == 1:
                path.write_text(
                    "".join(f"{PROMPT}{each}\n{printed(opened, each)}" for each in commands(path))
                )
