"""The daemons' logging."""

from __future__ import annotations

import enum
import logging
import os
import sys
import time

from stallscope.common.text import plain


class LogLevel(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class _OneLine(logging.Formatter):
    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))

    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))  # a name must not forge a line of the log


def set_up_logging(level: LogLevel = LogLevel.INFO) -> None:
    """Logs to standard error, one line a message, with the UTC time unless the journal adds its own."""
    handler = logging.StreamHandler(sys.stderr)
    stamp = "" if _logs_to_journal() else "%(asctime)s "
    handler.setFormatter(_OneLine(f"{stamp}%(levelname)s %(message)s"))
    # Libraries stay at warnings: their debug output can hold credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stallscope").setLevel(level.upper())


def _logs_to_journal() -> bool:
    if "JOURNAL_STREAM" not in os.environ:
        return False
    stream = os.fstat(2)
    return os.environ["JOURNAL_STREAM"] == f"{stream.st_dev}:{stream.st_ino}"


class ProblemLog:
    """Logs each problem at most once a minute, whether it lasts or comes and goes, and logs its end."""

    def __init__(self, meanwhile: str, over: str) -> None:
        self.problem: str | None = None
        self._meanwhile, self._over = meanwhile, over
        self._logged: dict[str, float] = {}
        self._announced = False

    def report(self, problem: object) -> None:
        self.problem = str(problem)
        now = time.monotonic()
        self._logged = {text: at for text, at in self._logged.items() if now - at < 60}
        if self.problem not in self._logged:
            self._logged[self.problem] = now
            self._announced = True
            logging.getLogger(__name__).warning("%s. %s", self.problem, self._meanwhile)

    def clear(self) -> None:
        if self._announced:
            logging.getLogger(__name__).info("%s", self._over)
        self.problem, self._announced = None, False
