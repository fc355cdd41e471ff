"""A daemon's own health in Prometheus's text format. Nothing is computed until it is scraped."""

from __future__ import annotations

import re
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from stallscope.common.listening import listen

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


@dataclass(frozen=True)
class Metric:
    """One number, or one for each value of `label`. The name is served after `stallscope_`."""

    name: str
    kind: Literal["counter", "gauge"]
    meaning: str
    value: float | Mapping[str, float]
    label: str = ""


def render(metrics: Iterable[Metric]) -> str:
    lines = []
    for metric in metrics:
        name = f"stallscope_{metric.name}"
        lines += [f"# HELP {name} {metric.meaning}", f"# TYPE {name} {metric.kind}"]
        if isinstance(metric.value, Mapping):
            for key, value in sorted(metric.value.items()):
                lines.append(f'{name}{{{metric.label}="{key.translate(_ESCAPES)}"}} {value + 0}')
        else:
            lines.append(f"{name} {metric.value + 0}")  # adding 0 makes a number of a bool
    return "\n".join([*lines, ""])


def _process_metrics() -> Iterator[Metric]:
    yield Metric("process_cpu_seconds_total", "counter", "CPU time used", time.process_time())
    with suppress(OSError), open("/proc/self/status") as status:
        if resident := re.search(r"VmRSS:\s*(\d+)", status.read()):
            yield Metric("process_resident_bytes", "gauge", "Resident memory", int(resident[1]) * 1024)


@contextmanager
def serve_metrics(address: str | None, collect: Callable[[], Iterable[Metric]]) -> Iterator[int | None]:
    """Serves /metrics at `PORT` (loopback) or `ADDRESS:PORT`, and yields the port. None does nothing."""
    if address is None:
        yield None
        return
    with listen(address, "metrics", "--metrics") as listener:
        closing = threading.Event()

        def serve() -> None:
            while not closing.is_set():
                try:
                    with listener.accept()[0] as client:
                        _answer(client, collect)
                except OSError:
                    closing.wait(0.1)  # out of descriptors, accept would fail again at once

        thread = threading.Thread(target=serve, name="metrics", daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            closing.set()
            listener.shutdown(socket.SHUT_RDWR)  # wakes accept
            thread.join()


def _answer(client: socket.socket, collect: Callable[[], Iterable[Metric]]) -> None:
    # http.server would add megabytes to the collector for this one fixed answer.
    request, deadline = b"", time.monotonic() + 2
    while b"\r\n\r\n" not in request:
        client.settimeout(max(deadline - time.monotonic(), 0.001))
        if len(request) > 16384 or not (more := client.recv(4096)):
            return
        request += more
    if re.match(rb"GET /metrics[ ?]", request):
        status, body = "200 OK", render([*collect(), *_process_metrics()]).encode()
    else:
        status, body = "404 Not Found", b"Metrics are at /metrics\n"
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    client.sendall(head.encode() + body)
