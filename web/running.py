"""Runs reports off the event loop, and stops them when nobody waits any more."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from starlette.requests import ClientDisconnect, Request

from stallscope.analysis.shared.report import Report
from stallscope.analysis.shared.result import Result

Made = TypeVar("Made")
REPORTS_AT_ONCE, QUERIES_AT_ONCE = 16, 3  # the second are users' own, which must leave room for the rest


class Visit(Protocol):
    """The store, for one request."""

    def answer(self, report: Report[Any], request: Any) -> Result: ...

    def cancel(self) -> None: ...


class Runner:
    def __init__(self, new_visit: Callable[[], Visit]) -> None:
        self._new_visit = new_visit
        self._reports, self._queries = map(ThreadPoolExecutor, (REPORTS_AT_ONCE, QUERIES_AT_ONCE))

    async def run(self, request: Request, work: Callable[[Visit], Made], is_users_sql: bool = False) -> Made:
        visit, loop = self._new_visit(), asyncio.get_running_loop()
        made = loop.run_in_executor(self._queries if is_users_sql else self._reports, work, visit)
        left = asyncio.ensure_future(_until_left(request))
        either: list[asyncio.Future[Any]] = [made, left]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not made.done():
                raise ClientDisconnect
            return made.result()
        finally:
            left.cancel()
            made.cancel()
            loop.run_in_executor(None, visit.cancel)  # it returns only once the engine has stopped


async def _until_left(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
