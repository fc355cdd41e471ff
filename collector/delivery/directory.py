"""A private directory of whole files."""

from __future__ import annotations

import errno
import os
from contextlib import suppress
from pathlib import Path

from stallscope.common.errors import StallscopeError

PARTIAL = ".partial"


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class Directory:
    """Held by descriptor, so it stays usable after the process loses access to the path above it."""

    def __init__(self, path: Path, option: str) -> None:
        self.path = path
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            if not os.access(path, os.W_OK | os.X_OK, effective_ids=True):
                self.close()
                raise PermissionError(errno.EACCES, "it is not writable")
        except OSError as error:
            raise StallscopeError(
                f"Cannot use the directory {path}: {error.strerror}", f"Give {option} a writable directory"
            ) from None

    def open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=self.descriptor)

    def write(self, name: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        partial = name + PARTIAL
        try:
            with open(partial, "xb", opener=self.open) as file:
                file.write(content)
            os.rename(partial, name, src_dir_fd=self.descriptor, dst_dir_fd=self.descriptor)
        except OSError:
            self.remove(partial)
            raise

    def read(self, name: str, limit: int) -> bytes:
        with open(name, "rb", opener=self.open) as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size))

    def remove(self, name: str) -> None:
        # A batch that cannot be removed is sent again after a restart, which does no harm.
        with suppress(OSError):
            os.unlink(name, dir_fd=self.descriptor)

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1
