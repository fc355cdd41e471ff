import os
import subprocess
from pathlib import Path

import pytest

RUN = Path(__file__).with_name("run")


@pytest.mark.guest
@pytest.mark.thorough
def test_run_passes_arguments_output_status_and_shared_files(tmp_path: Path) -> None:
    share = tmp_path / "a, 'b'"
    share.mkdir()
    words = [b"", b"--", b"two words", b"'\"$HOME`*\\\r\n", b"\xff\xc3\xa9"]
    script = 'uname -r >"$0/release"; printf "%s\\0" "$@"; command -v stallscope >&2; exit 7'

    done = subprocess.run(
        [RUN, "--share", share, "--", "sh", "-c", script, share, *words], capture_output=True
    )

    assert done.returncode == 7, os.fsdecode(done.stderr)
    assert done.stdout.split(b"\0")[:-1] == words
    assert done.stderr.endswith(b"/bin/stallscope\n") and done.stderr.count(b"\n") == 1
    assert (share / "release").read_text().startswith("6.1.")
