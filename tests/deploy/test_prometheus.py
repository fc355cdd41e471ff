"""The rules file and the daemons' metrics, in Debian's Prometheus."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.tracing import running, wait_until
from tests.transport.servers import Broker, Process, free_port, get

RULES = Path(__file__).parents[2] / "deploy/prometheus/rules.yaml"
(GROUP,) = yaml.safe_load(RULES.read_text())["groups"]
# A series, and its values for 40 minutes: when all is well, and when it is not.
CASES = {
    "StallscopeCollectorStuck": ("windows_total", "_x38 0 0", "5+0x40"),
    "StallscopeCollectorBehind": ('lost_total{cause="ring_full"}', "7+0x40", "0+1x40"),
    "StallscopeSpoolGrowing": ('spool_batches{tier="summary"}', "0+0x38 50 50", "0+6x40"),
    "StallscopeSpoolDropping": ('spool_dropped_batches_total{tier="detail"}', "3+0x40", "0+1x40"),
    "StallscopeStoreUnavailable": ("store_available", "1+0x39 0", "0+0x40"),
    "StallscopeRollupFailing": ("rollup_failing", "0+0x40", "1+0x40"),
    "StallscopeBatchesRejected": ("rejected_batches_total", "2+0x40", "0+1x40"),
}


@pytest.mark.parametrize("alert", [rule["alert"] for rule in GROUP["rules"]])
def test_a_rule_fires_on_its_fault_alone(tmp_path, alert):
    series, *values = CASES[alert]
    firing = 'count(ALERTS{alertstate="firing", alertname="%s"}) or vector(0)' % alert  # noqa: UP031
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": f"stallscope_{series}", "values": each}],
            "promql_expr_test": [{"expr": firing, "eval_time": "40m", "exp_samples": [{"value": expected}]}],
        }
        for expected, each in enumerate(values)
    ]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "tests.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.kernel
@pytest.mark.waits
def test_prometheus_scrapes_both_daemons_and_has_a_series_for_every_rule(tmp_path):
    collector, aggregator, web = free_port(), free_port(), free_port()
    targets = [{"targets": [f"127.0.0.1:{collector}", f"127.0.0.1:{aggregator}"]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "stallscope", "static_configs": targets}],
    }
    (tmp_path / "prometheus.yaml").write_text(json.dumps(config))
    options = [f"--config.file={tmp_path}/prometheus.yaml", f"--storage.tsdb.path={tmp_path}/data"]
    server = Process(
        ["prometheus", *options, f"--web.listen-address=127.0.0.1:{web}"], tmp_path / "log", "is ready"
    )

    def ask(path):
        return json.loads(get(web, f"/api/v1/{path}")[1])["data"]

    collect = ["--host", "a", "--probes", "sched", "--spool", tmp_path / "spool", "--metrics", collector]
    with (
        Broker(tmp_path / "broker") as broker,
        running(
            "aggregate",
            "--store",
            tmp_path / "store",
            "--metrics",
            aggregator,
            env=broker.environment("aggregator"),
        ),
        running("collect", *collect, env=broker.environment("a")),
    ):
        try:
            server.start()
            wait_until(lambda: len(ask("query?query=up==1")["result"]) == 2, "both to be scraped")
            for rule in GROUP["rules"]:
                series = re.search(r"stallscope_\w+(\{.*?\})?", rule["expr"])[0]
                assert ask(f"query?query={series}")["result"], series
            wait_until(
                lambda: {each["health"] for each in ask("rules")["groups"][0]["rules"]} == {"ok"}, "the rules"
            )
        finally:
            server.end()
        for port in (collector, aggregator):
            checked = subprocess.run(
                ["promtool", "check", "metrics"], input=get(port)[1], capture_output=True, text=True
            )
            assert checked.returncode == 0, checked.stderr
