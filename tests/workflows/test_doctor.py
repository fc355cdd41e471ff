"""doctor's checks of the broker, the credentials, the store and the clock. Its probes are tried elsewhere."""

import json
import os
import time

import pytest

from stallscope.cli.main import run
from stallscope.transport.broker import STREAMS
from stallscope.transport.streams import StreamOptions, ensure_streams
from stallscope.workflows.doctor.checks import passed
from tests.cli.conftest import no_settings  # noqa: F401
from tests.store.servers import PASSWORD, copy_of_empty_store, shared_server
from tests.transport.servers import STALLSCOPE, Broker, Process, free_port, server_of


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("doctor") / "broker") as started:
        started.call("aggregator", lambda connection: ensure_streams(connection, StreamOptions()))
        yield started


@pytest.fixture
def doctor(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("stallscope.workflows.doctor.host.probes", lambda: [passed("sched", "")])
    monkeypatch.setattr("stallscope.cli.commands.doctor._UNITS_FILES", [tmp_path / "host.env"])
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def ask(*arguments, status=0):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", dict(os.environ))  # --env-file adds to it
            assert run(["doctor", "--format", "json", *map(str, arguments)]) == status
        return {row["name"]: row for row in json.loads(capsys.readouterr().out)["services"]}

    return ask


def states(rows, *names):
    return tuple(rows[name]["available"] for name in names)


@pytest.mark.parametrize("file", ["hosts/a.env", "aggregator.env", "operator.env"])
def test_each_credential_is_accepted_and_nothing_is_stored(doctor, broker, file):
    rows = doctor("--nats", broker.urls[0], "--env-file", broker.directory / file, "--host", "a")
    assert states(rows, "broker", "credentials") == (True, True)
    assert not any(map(broker.backlog, STREAMS.values()))


def test_the_units_file_and_the_collectors_name_are_found(doctor, broker, tmp_path):
    (tmp_path / "host.env").write_text((broker.directory / "hosts/a.env").read_text().replace("\n", "\r\n"))
    (tmp_path / "config.toml").write_text(f'nats = ["{broker.urls[0]}"]\n[collect]\nhost = "b"\n')
    row = doctor("--config", tmp_path / "config.toml")["credentials"]
    assert row["reason"] == "host-a may not publish as b" and "[collect]" in row["fix"]


def test_a_wrong_password_is_told_from_a_broker_that_is_down(doctor, broker, tmp_path):
    (tmp_path / "host.env").write_text("STALLSCOPE_NATS_USER=host-a\nSTALLSCOPE_NATS_PASSWORD=secret\n")
    rows = doctor("--nats", broker.urls[0], "--strict", status=1)
    assert states(rows, "broker", "credentials") == (True, False) and "secret" not in str(rows)
    rows = doctor("--nats", f"nats://127.0.0.1:{free_port()}")
    assert states(rows, "broker", "credentials") == (False, None) and "refused" in rows["broker"]["reason"]


def test_a_broker_without_streams_points_to_the_aggregator(doctor, tmp_path):
    with Broker(tmp_path / "new") as new:
        for file in ("hosts/a.env", "aggregator.env"):
            rows = doctor("--nats", new.urls[0], "--env-file", new.directory / file, "--host", "a")
            assert states(rows, "broker", "credentials") == (False, True)
            assert "stallscope aggregate" in rows["broker"]["fix"]


@pytest.mark.waits
@pytest.mark.parametrize(("release", "is_sound"), [("bookworm", False), ("trixie", True)])
def test_a_cluster_that_can_lose_batches_is_named_by_doctor_and_the_aggregator(
    doctor, tmp_path, release, is_sound
):
    with Broker(tmp_path / "cluster", nodes=3, program=server_of(release)) as cluster:
        command = [STALLSCOPE, "aggregate", "--store", copy_of_empty_store(tmp_path)]
        aggregator = Process(
            command, tmp_path / "log", "ready", os.environ | cluster.environment("aggregator")
        )
        try:
            said = aggregator.start().output()
        finally:
            aggregator.end()
        credentials = ["--env-file", cluster.directory / "hosts/a.env", "--host", "a"]
        row = doctor("--nats", cluster.urls[0], *credentials)["broker"]
    assert row["available"] is is_sound
    assert ["2.10.23 or later" in text for text in (row["fix"] or "", said)] == [not is_sound] * 2


def test_what_is_not_named_is_not_checked_and_wrong_settings_are_a_finding(doctor):
    assert states(doctor(), "broker", "credentials", "store") == (None, None, None)
    assert "go together" in doctor("--nats", "nats://127.0.0.1:1", "--nats-user", "a")["broker"]["reason"]


@pytest.mark.slow
def test_a_store_is_read_and_none_is_made(doctor, tmp_path):
    assert doctor("--store", copy_of_empty_store(tmp_path))["store"]["available"]
    row = doctor("--store", tmp_path / "absent")["store"]
    assert row["available"] is False and row["fix"] and not (tmp_path / "absent").exists()


@pytest.mark.slow
def test_a_servers_password_and_time_are_checked(doctor, monkeypatch, capsys):
    url = f"{shared_server()}/doctor"
    assert run(["migrate", "--store", url]) == 0 and capsys.readouterr()
    monkeypatch.setenv("STALLSCOPE_STORE_USER", "reader")
    monkeypatch.setenv("STALLSCOPE_STORE_PASSWORD", "wrong")
    assert "STALLSCOPE_STORE_PASSWORD" in doctor("--store", url)["store"]["fix"]
    monkeypatch.setenv("STALLSCOPE_STORE_PASSWORD", PASSWORD)
    true_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: true_ns() + 3600 * 10**9)
    rows = doctor("--store", url)
    assert (
        states(rows, "store", "clock") == (True, False) and "ahead of the store's" in rows["clock"]["reason"]
    )
