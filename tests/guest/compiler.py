#!/usr/bin/python3 -I
"""Has the host compile a guest's probes, which under emulation takes most of a minute.

The bytecode follows from the source and from offsets that the guest takes from its own BTF, so it is the
same. The guest's kernel still verifies and runs it. There this file stands in for bcc's Python.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

FOLDER_VARIABLE = "GUEST_COMPILER_FOLDER"
_COLLECTOR = Path(__file__).resolve().parents[2] / "collector"


class HostCompiler:
    """The guest must share its folder, and have its variables."""

    def __init__(self):
        self._temporary, self._closed = tempfile.TemporaryDirectory(), threading.Event()
        self.folder = Path(self._temporary.name).resolve()
        self.variables = {"STALLSCOPE_BCC_PYTHON": __file__, FOLDER_VARIABLE: str(self.folder)}
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while not self._closed.wait(0.1):
            for asked in self.folder.glob("*.source"):
                subprocess.run([__file__, asked], check=False)
                asked.unlink()

    def close(self):
        self._closed.set()
        self._thread.join()
        self._temporary.cleanup()


def _ask_host(source):
    from privileged import bpf
    from privileged.spec import Refused

    asked = Path(os.environ[FOLDER_VARIABLE], f"{os.getpid()}.source")
    asked.with_suffix(".partial").write_bytes(pickle.dumps(source))
    asked.with_suffix(".partial").rename(asked)
    while asked.exists():
        time.sleep(0.1)
    if "refused" in (unit := json.loads(asked.with_suffix(".unit").read_text())):
        raise Refused(*unit["refused"])
    return unit, {number: bpf.create_map(shape) for number, shape in unit["shapes"]}


def main():
    sys.path.append(str(_COLLECTOR))
    from privileged import compiling
    from privileged.spec import Refused

    if "-c" in sys.argv:
        compiling.compile_unit = _ask_host
        exec(sys.argv[-1], {})
    asked = Path(sys.argv[1])
    try:
        unit, _ = compiling.compile_unit(pickle.loads(asked.read_bytes()))
    except Refused as refusal:
        unit = {"refused": [refusal.cause, refusal.fix]}
    asked.with_suffix(".unit").write_text(json.dumps(unit))


if __name__ == "__main__":
    main()
