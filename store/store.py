"""The store as the rest of stallscope sees it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stallscope.common import progress
from stallscope.common.errors import UsageError
from stallscope.common.paths import default_store
from stallscope.common.times import LATEST
from stallscope.schemas.batch import Batch
from stallscope.schemas.columns import Days, Lifetime, Retention
from stallscope.schemas.limits import Limits
from stallscope.schemas.migrations import Target, create_database, latest_version, plan, retention_days, roles
from stallscope.store.callers import Caller
from stallscope.store.connection import DEFAULT_DATABASE, Engine
from stallscope.store.directory import ENGINE_FOLDER, DirectoryConnection
from stallscope.store.errors import AccessDenied, EngineError, QueryFailed, limit_error
from stallscope.store.operations import OPERATIONS
from stallscope.store.read_only import checked_query
from stallscope.store.retention import wait_for_expiry
from stallscope.store.rolling import backlog
from stallscope.store.schema import migrate, read_state, require_current
from stallscope.store.shortcuts import Shortcuts
from stallscope.store.sizes import Size, sizes
from stallscope.store.values import Result, parse_result, select_rows
from stallscope.store.writing import Arrival, write


class Store:
    """Thread-safe. A call that raised `StoreUnavailable` can be repeated on the same object."""

    def __init__(
        self,
        connection: DirectoryConnection | Engine,
        location: str,
        caller: Caller | None = None,
        cluster: str = "",
    ) -> None:
        self.connection = connection
        self.location = location  # safe to print
        self._caller = caller or Caller()
        self._cluster = cluster
        self._shortcuts = Shortcuts(self.query, cluster) if caller else None

    @contextmanager
    def limited(self, limits: Limits) -> Iterator[Store]:
        """The store for one report. Each query has these limits, and none outlives the block."""
        caller = Caller(limits)
        try:
            with self._caller.on_cancel(caller.cancel):
                yield type(self)(self.connection, self.location, caller, self._cluster)
        finally:
            caller.cancel()

    def reader(self, caller: Caller) -> Store:
        """One that changes nothing. Cancelling the caller stops its reports."""
        return _Reader(self.connection, self.location, caller, self._cluster)

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """Run one of stallscope's own queries, with `{name:Type}` parameters.

        Values are None, bool, int, float, str (enumerations too), list, tuple and dict. A time is a
        `datetime` in UTC, which holds microseconds: select `toUnixTimestamp64Nano(time)` for all of it.
        """
        sql = self._shortcuts.applied(sql) if self._shortcuts else sql
        with self._naming_limits():
            rows = select_rows(self.connection, sql, parameters, self._caller)
        progress.query_done()
        return rows

    def user_query(self, sql: str) -> Result:
        """The result of a user's query, if it only reads. Times are ISO 8601 text, in full.

        A result past the limits is an error, and is never cut short.
        """
        canonical = checked_query(self.connection, sql)
        with self._naming_limits():
            return parse_result(self.connection.select(canonical, self._caller, limit_result=True), str)

    def insert(
        self,
        batches: Sequence[Batch],
        *,
        sent_ns: Sequence[int | None] | None = None,
        received_ns: Sequence[int | None] | None = None,
    ) -> None:
        """Store the batches, durably. Storing one again changes nothing.

        `sent_ns` and `received_ns` each give a UTC time for every batch, or None where there is none,
        and become `sent` and `received` in the view `batches`. `sent_ns` is the host's own clock as it
        sent the batch. `received_ns` is the clock of whoever took it from the host (the broker), and
        defaults to now. So `received - end` is the host's lag and `sent - received` its clock's skew.
        """
        unknown = [None] * len(batches)
        stamps = zip(sent_ns or unknown, received_ns or unknown, strict=True)
        arrivals = (Arrival(sent_ns=sent, received_ns=received) for sent, received in stamps)
        write(self.connection, zip(batches, arrivals, strict=True))

    def rolling_up(
        self, since: int = 0, until: int = LATEST, *, everything: bool = False
    ) -> Iterator[tuple[int, int]]:
        """Rolls up what is dirty, a step for each item: about how many rows are done, and of how many.

        Periods that are still being written to are left for later, unless `everything` is wanted.
        """
        days = backlog(self.connection, since, until)
        done, total = 0, sum(day["size"] for day in days)
        for day in days:
            span = {"hosts": day["hosts"], "first": day["first"], "last": day["last"]}
            while step := self._operate("roll_up", **span, everything=everything, cluster=self._cluster):
                done += int(step)
                yield min(done, total), total

    def unrolled_rows(self, since: int, until: int) -> int:
        """About how many summary rows the dirty hours between these times have."""
        return sum(day["size"] for day in backlog(self.connection, since, until))

    def state(self) -> dict[str, str]:
        return read_state(self.connection)

    def retention(self) -> dict[Retention | Lifetime, int]:
        """The days for which each class is kept. KEEP is absent: it never expires."""
        return retention_days(self.state())

    def sizes(self) -> dict[Retention | Lifetime, Size]:
        return sizes(self.connection, self._cluster)

    def set_retention(self, days: Days) -> None:
        """Change these classes, for the rows already stored too."""
        self._operate("set_days", days={kind.name: count for kind, count in days.items()})

    def pin(self, host: str, since_ns: int, until_ns: int, retention: Retention = Retention.KEEP) -> None:
        """Raise the class of the host's stored detail that touches this range. No class is ever lowered."""
        self._operate("pin", host=host, since_ns=since_ns, until_ns=until_ns, retention=int(retention))

    def finish_changes(self) -> str:
        """Finish any change of retention or pin that was interrupted. Returns why it can't be, or nothing."""
        return self._operate("finish")

    def wait_for_expiry(self) -> str:
        """Wait while a change of retention reaches the stored rows. Returns what holds it up, or nothing."""
        return wait_for_expiry(self.connection)

    def _operate(self, operation: str, **arguments: Any) -> str:
        if isinstance(self.connection, DirectoryConnection):
            return self.connection.request({"do": operation, "arguments": arguments}).decode()
        return OPERATIONS[operation](self.connection, **arguments) or ""

    @contextmanager
    def _naming_limits(self) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            if named := limit_error(error, self._caller.limits, is_server(self.location)):
                raise named from error
            raise


class _Reader(Store):
    def insert(self, batches: Sequence[Batch], **_: object) -> None:
        self._operate("insert")

    def _operate(self, operation: str, **arguments: Any) -> str:
        raise UsageError("The store can only be read from here", "Run the command instead")


@contextmanager
def open_store(location: str | None, *, create: bool = False, serve: bool = False) -> Iterator[Store]:
    """Open a directory, a server's URL, or for None the default directory.

    `create` makes and migrates the store; without it a missing one is an error. `serve` is for
    long-lived processes: while one holds a directory, it answers the others on a socket there.
    """
    if not is_server(location):
        path = _directory(location)
        with closing(DirectoryConnection(path, create=create, serve=serve)) as connection:
            yield Store(connection, str(path))
        return
    with closing(_server(str(location))) as engine:
        state = read_state(engine)
        # On a server only the first tables come unasked. Upgrades take rights that a writer lacks.
        if create and "digest" not in state:
            migrate(engine, state)
        else:
            require_current(state, "Run `stallscope migrate` with the same --store")
        yield Store(engine, str(location), cluster=state.get("cluster", ""))


@dataclass(frozen=True)
class Migrated:
    statements: list[str]  # those that ran, or in a dry run would have
    warnings: Sequence[str] = ()
    version: int = field(default_factory=latest_version)


def migrate_store(location: str | None, *, cluster: str = "", dry_run: bool = False) -> Migrated:
    """Make or upgrade the store, and on a server its roles."""
    if is_server(location):
        with closing(_server(str(location))) as engine:
            state = read_state(engine)
            statements = migrate(engine, state, cluster, dry_run=dry_run)
            grants = roles(Target(engine.database, state.get("cluster", cluster)))
            try:
                for statement in [] if dry_run else grants:
                    engine.execute(statement)
                return Migrated(statements + grants)
            except (QueryFailed, AccessDenied) as error:
                # Managing access is a right of its own, and the tables work without the roles.
                fix = "Run this again as a user who may create roles"
                return Migrated(statements, [f"The roles were not made: {error.cause}. {fix}"])
    if cluster:
        raise UsageError("--cluster needs a server", "Give --store the URL of one of the cluster's nodes")
    path = _directory(location)
    if dry_run and not (path / ENGINE_FOLDER).exists():
        target = Target(DEFAULT_DATABASE)
        return Migrated([create_database(target), *plan(target, {}, {})])
    with closing(DirectoryConnection(path, create=True, serve=False, upgrade=False)) as connection:
        if (own := connection.engine) is None:  # its holder migrated it as it opened it
            return Migrated([])
        return Migrated(migrate(own, read_state(own), dry_run=dry_run))


def is_server(location: str | None) -> bool:
    return location is not None and "://" in location


def _directory(location: str | None) -> Path:
    if location == "":
        raise UsageError("--store is empty", "Give it a directory or a server's URL")
    return Path(os.path.realpath(default_store() if location is None else os.path.expanduser(location)))


def _server(url: str) -> Engine:
    from stallscope.store.server import ServerEngine  # a directory needs no HTTP client

    return ServerEngine(url)
