"""The files in deploy/. The tests beside this one run them; Grafana itself is not run."""

import json
import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from stallscope.cli import main
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.rds import RDS_WINDOWS
from stallscope.store import open_store
from tests.collector.core.script import TIMER
from tests.collector.recorder.support import Rig, taking_turns
from tests.store.servers import PASSWORD, run_sql, shared_server
from tests.store.support import SECOND, START, batch_of
from tests.tracing import STALLSCOPE
from tests.transport.servers import free_port

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CONFIG = str(DEPLOY / "config.toml")
UNITS = sorted((DEPLOY / "systemd").glob("*.service"))


def setting(unit, key):
    text = (DEPLOY / "systemd" / f"stallscope-{unit}.service").read_text()
    return " ".join(re.findall(rf"^{key}=(.*)$", text, re.M))


@pytest.fixture
def started_with(monkeypatch):
    """Runs a daemon's command line as far as its options, and returns what they came to."""

    class Reached(Exception):
        pass

    def reach(*arguments, **_):
        raise Reached(*arguments)

    monkeypatch.setattr("stallscope.cli.commands.collect.restart_with", reach)
    monkeypatch.setattr("stallscope.store.open_store", reach)
    monkeypatch.setattr("stallscope.cli.commands.aggregate.set_up_logging", lambda level: None)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # `collect` sets it, so have it put back

    def run(*arguments):
        with pytest.raises(Reached) as reached:
            main.run(arguments)
        return reached.value.args

    return run


def test_systemd_accepts_the_units_and_finds_them_hardened(tmp_path):
    for unit in UNITS:
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("/opt/stallscope/bin/stallscope", STALLSCOPE)
        )
    copies = sorted(tmp_path.iterdir())
    verified = subprocess.run(["systemd-analyze", "verify", *copies], capture_output=True, text=True)
    assert verified.returncode == 0 and "stallscope" not in verified.stdout + verified.stderr, verified
    rated = subprocess.run(
        ["systemd-analyze", "security", "--offline=true", "--threshold=49", *copies],
        capture_output=True,
        text=True,
    )
    assert rated.returncode == 0, re.findall("Overall.*", rated.stdout)


def test_the_units_run_with_the_example_configuration(started_with):
    (job,) = started_with(*shlex.split(setting("collect", "ExecStart"))[1:], "--config", CONFIG)
    assert (job.recorder, job.settings.labels) == (RecorderSettings(), {"role": "db"})
    assert job.broker.urls == ("tls://nats.example.com:4222",)
    assert job.directory.parent == Path("/var/lib", setting("collect", "StateDirectory"))
    (store,) = started_with(*shlex.split(setting("aggregate", "ExecStart"))[1:], "--config", CONFIG)
    assert Path(store).parent == Path("/var/lib", setting("aggregate", "StateDirectory"))
    users = re.findall(r"^u (\S+)", (DEPLOY / "systemd/stallscope.conf").read_text(), re.M)
    assert users == [job.user, setting("aggregate", "User"), setting("nats", "User")]


def test_the_units_of_alerts_and_the_web_interface_run_with_the_example_configuration(monkeypatch):
    started = {}
    monkeypatch.setattr(
        "stallscope.workflows.alerts.watch.send_alerts", lambda *given: started.update(alerts=given)
    )
    monkeypatch.setattr("stallscope.workflows.serving.serve", lambda *given: started.update(serve=given))
    for module in ("alert_options", "commands.serve"):
        monkeypatch.setattr(f"stallscope.cli.{module}.set_up_logging", lambda level: None)
    monkeypatch.setenv("STALLSCOPE_INCIDENTS_ALERTMANAGER", "http://127.0.0.1:9093")
    for unit in ("alerts", "serve"):
        assert main.run([*shlex.split(setting(unit, "ExecStart"))[1:], "--config", CONFIG]) == 0
        *_, store, settings = started[unit]
        own_file = settings.state if unit == "alerts" else settings.token_file
        assert own_file.parent == Path("/var/lib", setting(unit, "StateDirectory"))
        assert setting(unit, "ReadWritePaths") == f"-{Path(store).parent}"
    assert started["alerts"][2].silences == ["label=role=test"]


@pytest.mark.kernel
def test_the_collectors_unit_allows_enough_capabilities_to_start_and_to_restart(tmp_path):
    allowed = setting("collect", "CapabilityBoundingSet").lower().replace("cap_", "+").split()
    command = ["setpriv", "--no-new-privs", "--bounding-set", ",".join(["-all", *allowed]), STALLSCOPE]
    command += [
        "collect",
        "--nats",
        f"nats://127.0.0.1:{free_port()}",
        "--spool",
        tmp_path,
        "--duration",
        "100ms",
    ]
    # Another user the second time, so that the spool has to change hands with batches in it.
    for user in ("nobody", "daemon"):
        done = subprocess.run([*command, "--user", user], capture_output=True, text=True)
        assert done.returncode == 0 and re.search("ready: .* with sched, disk, irq", done.stderr), done.stderr
        assert "probe is unavailable" not in done.stderr.replace("rds probe is", "")
        assert {batch.owner() for batch in tmp_path.glob("*.batch")} == {user}


def test_the_dockerfile_copies_all_that_the_package_is_made_of():
    lines = re.findall(r"^COPY (?!--from)(.+) \S+$", (DEPLOY / "containers/Dockerfile").read_text(), re.M)
    copied = {name for line in lines for name in line.split()}
    linked = {path.resolve().name for path in (ROOT / "src/stallscope").iterdir() if path.is_symlink()}
    readme = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["readme"]
    assert copied == {"pyproject.toml", "setup.py", readme, "src", *linked}
    let_in = re.findall(r"^!([^/\n]+)", (DEPLOY / "containers/Dockerfile.dockerignore").read_text(), re.M)
    assert set(let_in) == copied


def test_compose_starts_an_aggregator_and_publishes_only_on_loopback(started_with, monkeypatch):
    text = re.sub(r"\$\{\w+:[-?](.*?)\}", r"\1", (DEPLOY / "containers/compose.yaml").read_text())
    services = yaml.safe_load(text)["services"]
    aggregator = services["aggregator"]
    assert (
        DEPLOY / "containers" / aggregator["build"]["context"] / aggregator["build"]["dockerfile"]
    ).exists()
    for name, value in aggregator["environment"].items():
        monkeypatch.setenv(name, value)
    (store,) = started_with(*aggregator["command"], "--config", os.devnull)
    (published,) = (port for service in services.values() for port in service.get("ports", ()))
    assert published == "127.0.0.1:8123:8123" and store.startswith("http://127.0.0.1:8123/")


def test_the_daemonset_names_the_collector_after_its_node_and_keeps_its_spool(started_with, monkeypatch):
    _, daemonset = yaml.safe_load_all((DEPLOY / "kubernetes/daemonset.yaml").read_text())
    template = daemonset["spec"]["template"]
    assert daemonset["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    (container,) = template["spec"]["containers"]
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", "node7"))
    (job,) = started_with(*container["args"], "--config", os.devnull)
    volumes = {volume["name"]: volume for volume in template["spec"]["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    assert job.settings.host == "node7" and "hostPath" in mounted[str(job.directory.parent)]


def expanded(sql, hosts):
    """Grafana's macros, as its ClickHouse plugin writes them out."""
    since, until = START // SECOND - 60, START // SECOND + 60
    sql = sql.replace("$__timeFilter(time)", f"time >= toDateTime({since}) AND time <= toDateTime({until})")
    sql = sql.replace("$__timeInterval(time)", "toStartOfInterval(toDateTime(time), INTERVAL 10 second)")
    sql = sql.replace("$__interval_s", "10")
    sql = re.sub(r"\$__conditionalAll\((.*?), \$host\)", r"\1" if hosts else "1=1", sql)
    return sql.replace("${host:singlequote}", hosts)


def test_every_query_of_the_dashboard_finds_rows_in_a_servers_public_views():
    dashboard = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
    queries = [target["rawSql"] for panel in dashboard["panels"] for target in panel["targets"]]
    (choices,) = (each["query"] for each in dashboard["templating"]["list"] if each["type"] == "query")
    script = taking_turns(2_000)
    script.interrupt(50, 51, 0, TIMER)
    public = {path.stem for path in (ROOT / "schemas/views").glob("*.sql")}

    def as_grafana(sql, hosts):
        """With a user that may only read, and none of stallscope's own settings."""
        login = urlencode(
            {"user": "reader", "password": PASSWORD, "database": "dashboard", "default_format": "JSON"}
        )
        return json.loads(run_sql(f"{shared_server()}/?{login}", expanded(sql, hosts)))["data"]

    with open_store(f"{shared_server()}/dashboard", create=True) as store:
        batches = []
        for host in ("db1", "db2"):
            rig = Rig(script, host=host).run_to(1_500)
            rig.ask()
            rds = Rows.from_records(RDS_WINDOWS, [{"time": START, "stuck_ns": 5}])
            batches += [*rig.finish().sink.batches, batch_of(host, rds)]
        store.insert(batches)
        assert as_grafana(choices, "") == [{"host": "db1"}, {"host": "db2"}]
        for sql in queries:
            assert set(re.findall(r"FROM (\w+)", sql)) <= public
            assert {row["host"] for row in as_grafana(sql, "")} == {"db1", "db2"}, sql
            assert {row["host"] for row in as_grafana(sql, "'db2'")} == {"db2"}, sql
