"""A wrong clock hides nothing, and is named."""

import time
from dataclasses import replace

import pytest

from stallscope.schemas.columns import Retention
from stallscope.store.imports import import_batches
from stallscope.store.schema import migrate, read_state
from tests.analysis.synthetic import MS, T0, WINDOW, Run, S, pick, probe, stored, thief, thread

pytestmark = pytest.mark.slow

HOUR = 360  # windows
NOW = (time.time_ns() - T0) // WINDOW
HALF_AN_HOUR = f"--since={(T0 + (NOW - HOUR // 2) * WINDOW) // S}"


class Host:
    """Its collectors' batches, with the stamps that a broker with the right time would give them."""

    def __init__(self, name):
        self.name, self.sent = name, []

    def run(self, *stretches, booted=-24 * HOUR, last=False):
        """Each stretch is the true windows, counted from now, and how many windows ahead the clock was."""
        run = Run(
            self.name, [probe(name) for name in ("sched", "irq", "workqueues")], labels={"name": self.name}
        )
        for step, (numbers, ahead) in enumerate(stretches):
            run.clock_offset_ns = T0 + (NOW + booted + ahead) * WINDOW + step
            for number in numbers:
                ends = last and step == len(stretches) - 1 and number == numbers[-1]
                victim = thread(1, "db", thieves=[thief(2, "hog", S)])
                run.window(NOW + number + ahead, {"last": ends}, thread_windows=[victim])
                arrival = T0 + (NOW + number + 1) * WINDOW + 60 * MS
                self.sent.append((run.batches[-1], arrival + ahead * WINDOW - MS, arrival))
        return self

    def deliver(self, store, retention=Retention.SUMMARY):
        batches, sent, received = zip(*self.sent, strict=True)
        batches = [replace(batch, header=replace(batch.header, retention=retention)) for batch in batches]
        store.insert(batches, sent_ns=sent, received_ns=received)

    @property
    def batches(self):
        return [batch for batch, _, _ in self.sent]


def stepped(name, ahead=HOUR):
    """Its clock jumped for 30 s, an hour and a half ago. Its next run passes through those times."""
    host = Host(name).run((range(-545, -540), 0), (range(-540, -537), ahead), (range(-537, -535), 0))
    return host.run((range(-530, -520), 0), (range(-185, -170), 0), (range(-5, -1), 0))


def fleet():
    recent = [*range(-2 * HOUR, -2 * HOUR + 4), *range(-20, -1)]
    return [
        Host("right").run((recent, 0)),
        Host("ahead").run((recent, 2 * HOUR)),
        Host("behind").run((recent, -3 * HOUR)),
        Host("reset").run((recent, -NOW - T0 // WINDOW + 3 * HOUR)),  # a few hours into 1970
        stepped("stepped"),
        # Two hours ahead until it was rebooted.
        Host("mended").run((range(-730, -725), 2 * HOUR)).run((range(-15, -1), 0), booted=-700),
        # It has no clock that outlasts a boot, so each one begins at the same time.
        Host("amnesiac")
        .run((range(-90, -80), -HOUR), booted=-95)
        .run((range(-12, -2), -HOUR - 78), booted=-17),
        Host("namesakes").run((range(-20, -1), 0)).run((range(-10, -1), 0), booted=-5 * HOUR),
        Host("blip").run((range(-9, -6), 0), (range(-6, -4), 24 * HOUR), (range(-4, -1), 0), last=True),
    ]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with stored(tmp_path_factory.mktemp("clocks"), []) as store:
        for host in fleet():
            host.deliver(store)
        store.insert(stepped("recorded").batches)
        import_batches(store, stepped("imported").batches)
        yield store


def windows_shown(store):
    return dict(pick(store.query("SELECT host, count() AS n FROM thread_time GROUP BY host"), "host", "n"))


def test_only_a_run_that_was_really_live_beside_another_is_hidden(store):
    engine = getattr(store.connection, "engine", store.connection)
    for table in ("thread_windows", "health", "runs", "clocks"):
        engine.execute(f"OPTIMIZE TABLE {table}_data FINAL")  # so that what has expired is gone
    everything = {host.name: len(host.sent) for host in fleet()}
    assert windows_shown(store) == everything | {"namesakes": 19, "recorded": 39, "imported": 39}


def waited(report):
    return {row["host"]: row["wait_ns"] // S for row in report["threads"]}


def test_the_default_range_is_every_hosts_last_hour(cli):
    report = cli.json("thieves", "--by", "host")
    recent = {"right": 19, "ahead": 19, "behind": 19, "reset": 19, "namesakes": 19, "amnesiac": 20, "blip": 8}
    # What was stamped with a time in that hour counts too.
    assert waited(report) == recent | {"mended": 14 + 5} | dict.fromkeys(
        ("stepped", "recorded", "imported"), 22
    )
    unobserved = next(warning for warning in report["warnings"] if warning.startswith("Not observed"))
    assert "h" not in {part.rstrip(",.")[-1] for part in unobserved.split() if part[0].isdigit()}


@pytest.mark.parametrize("report", ["hosts", "thieves", "irqs", "why", "compare", "workqueues", "rds"])
def test_each_report_names_the_host_and_its_skew(cli, report):
    result = cli(
        report, "--host=right", "--host=ahead", "--host=behind", *(["--comm=db"] * (report == "compare"))
    )
    assert "The clock was wrong on behind (3.00h behind), ahead (2.00h ahead)" in result.err


@pytest.mark.parametrize(
    ("host", "named"),
    [("stepped", "60.0min ahead"), ("recorded", "60.0min ahead"), ("blip", "24.0h ahead"), ("right", None)],
)
def test_a_step_is_named_with_or_without_a_broker(cli, host, named):
    warnings = cli.json("thieves", "--label", f"name={host}")["warnings"]
    wanted = [f"The clock was wrong on {host} ({named}), which shifts the times shown"] if named else []
    assert [warning for warning in warnings if "The clock" in warning] == wanted


def test_a_host_that_its_clock_keeps_out_of_a_given_range_is_named(cli):
    report = cli.json("thieves", "--by=host", "--host=right", "--host=behind", HALF_AN_HOUR)
    assert waited(report) == {"right": 19}
    assert any("behind (3.00h behind)" in warning for warning in report["warnings"])
    assert "behind (3.00h behind)" in cli("thieves", "--host=behind", HALF_AN_HOUR).err


def test_times_that_count_twice_are_named(cli):
    def overlaps(host):
        return [each[:22] for each in cli.json("hosts", "--host", host)["warnings"] if "count" in each]

    assert overlaps("namesakes") == ["Two runs overlap under"]
    assert overlaps("mended") == ["Some times were record"]
    assert overlaps("right") == []


def test_a_hosts_status_is_that_of_its_truly_last_window(cli):
    (row,) = cli.json("hosts", "--host", "blip")["hosts"]
    assert (row["status"], row["skew_ns"]) == ("stopped", -MS)


def test_a_migration_finds_the_same_clocks_in_the_batches(store):
    engine, listing = (
        getattr(store.connection, "engine", store.connection),
        "SELECT * FROM clocks ORDER BY ALL",
    )
    before = store.query(listing)
    engine.execute("TRUNCATE TABLE clocks_data")
    migrate(engine, read_state(engine) | {"version": "1", "digest": ""})
    assert store.query(listing) == before
