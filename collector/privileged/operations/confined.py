"""The keeper's own confinement, and the files of `collect --output`.

The keeper writes those, so that the directory need not be handed to the collector's user.
"""

from __future__ import annotations

import base64
import os
import re
from contextlib import suppress

from .. import confinement
from ..keeper import Keeper

_BATCH_NAME = re.compile(r"[0-9a-f]{16}-(summary|detail)-[0-9]{10,20}\.batch")


def enter(keeper: Keeper, output: str | None) -> None:
    """For good, and only once: the collector asks while it can still be trusted."""
    if "output" in keeper.kept:
        raise ValueError("the keeper is confined already")
    keeper.kept["output"] = None if output is None else os.open(output, os.O_RDONLY | os.O_DIRECTORY)
    # SYSLOG is for kernel symbols, SYS_RESOURCE for locked memory before Linux 5.11, and DAC_READ_SEARCH for
    # a late load from an installation in someone's home.
    wanted = [confinement.BPF, confinement.PERFMON, confinement.SYSLOG]
    wanted += [confinement.SYS_RESOURCE, confinement.DAC_READ_SEARCH]
    # The kernel gives a module's BTF to nothing less.
    if keeper.attaches_to_modules() or not confinement.is_known(confinement.BPF):
        wanted.append(confinement.SYS_ADMIN)
    if output is not None:
        wanted.append(confinement.DAC_OVERRIDE)
    confinement.confine(wanted)


def write(keeper: Keeper, name: str, content: str) -> int:
    """The file appears whole or not at all. Returns the errno, or 0."""
    directory, partial = keeper.kept["output"], f"{name}.partial"
    if directory is None or not _BATCH_NAME.fullmatch(name):
        raise ValueError("there is no output directory, or that is not a batch's name")
    try:
        with open(
            os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory), "wb"
        ) as file:
            file.write(base64.b64decode(content))
        os.rename(partial, name, src_dir_fd=directory, dst_dir_fd=directory)
    except OSError as error:
        with suppress(OSError):
            os.unlink(partial, dir_fd=directory)
        return error.errno or 1
    return 0


OPERATIONS = {"enter": enter, "write": write}
