"""The names that `trace-cmd report` puts before its lines when it has several files or ftrace instances."""

from __future__ import annotations

import re
import shlex
import threading

from stallscope.collector.core.groups import distinct
from stallscope.collector.importers.records import CPU_LIMIT
from stallscope.common.errors import StallscopeError
from stallscope.schemas.rows import Array, printable

MOST_INSTANCES = 256
# Not a log's date, nor the line number that `grep -n` adds.
_NAME = re.compile(rb"(\S*?)(?:(?:^|:)\d+)?")


class Instances:
    """Numbers them from 1. Lines with no name are the top instance's, which is 0."""

    def __init__(self) -> None:
        self._numbers = {b"": 0}
        self._numbering = threading.Lock()  # events and markers are read on different threads
        self._switching: dict[int, int] = {}  # by CPU, the instance that has its switches

    def number(self, prefix: bytes) -> int:
        if (known := self._numbers.get(prefix)) is not None:
            return known
        name = found[1] if (found := _NAME.fullmatch(prefix)) else b""
        if name not in self._numbers and len(self._numbers) == MOST_INSTANCES:
            raise StallscopeError(
                f"The trace's lines begin with over {MOST_INSTANCES - 1} different names",
                "Import one file or instance at a time",
            )
        with self._numbering:
            return self._numbers.setdefault(name, len(self._numbers))

    def add_switches(self, instances: Array, cpus: Array) -> None:
        """Two sets of switches for one CPU are a host's and a guest's, or the same ones twice."""
        for buffer in distinct(instances * CPU_LIMIT + cpus).tolist():
            instance, cpu = divmod(buffer, CPU_LIMIT)
            if (other := self._switching.setdefault(cpu, instance)) != instance:
                names = [printable(list(self._numbers)[number]) for number in sorted((other, instance))]
                raise StallscopeError(
                    f"Both {names[0] or 'the top instance'} and {names[1]} have switches of CPU {cpu}",
                    "Report one file at a time, or keep one instance with: "
                    f"grep -F {shlex.quote(names[1] + ': ')}",
                )
