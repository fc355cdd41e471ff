import json
import shlex
import tomllib
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.analysis.incidents.result import HostState, Spell
from stallscope.cli.main import run
from stallscope.common.config import as_rules
from stallscope.common.errors import UsageError
from stallscope.workflows.alerts.rules import Rule, Rules
from tests.analysis.synthetic import T0, S
from tests.workflows.alerts.results import result_of, victim

CONFIG = """
[[alert-threshold]]
service = "db*"
label = { role = "primary" }
lost = "300ms"

[[alert-threshold]]
service = ["db*", "report.service"]
lost = "10s"

[[silence]]
host = "lab*"
comment = "It's a playground"

[[silence]]
name = "backup"
until = 2026-03-01T03:01:00Z
"""


@pytest.mark.parametrize(
    ("host", "service", "name", "ends", "seconds", "alerts"),
    [
        ("web1", "web", "hog", 0, 1, True),
        ("web1", "web", "hog", 0, 0.9, False),
        ("primary", "db.service", "hog", 0, 0.3, True),
        ("replica", "db.service", "hog", 0, 9, False),
        ("lab1", "web", "hog", 0, 60, False),
        ("web1", "web", "backup", 59, 5, False),
        ("web1", "web", "backup", 61, 5, True),
        ("web1", "indexer", "background", 0, 60, False),
        ("web1", "report.service", "background", 0, 60, True),
    ],
)
def test_thresholds_and_silences_go_by_service_host_and_label(host, service, name, ends, seconds, alerts):
    tables = tomllib.loads(CONFIG)
    rules = Rules.parse(S, as_rules(tables["alert-threshold"]), as_rules(tables["silence"]), UTC)
    spell = Spell(T0, T0 + ends * S, round(seconds * S))
    hosts = {host: HostState("live", T0, {"role": host})}
    result = result_of({name: [victim(host, [spell], service, background=name == "background")]}, hosts)
    assert bool(rules.alerting(result, result.incidents[0])) == alerts and rules.lowest_ns == 3 * S // 10


@pytest.mark.parametrize(
    ("options", "config", "cause"),
    [
        (["--silence", "hots=a"], "", "Did you mean 'host'"),
        (["--silence", "comment=x"], "", "everything for ever"),
        (["--silence", "host=a until=2h"], "", "one date or time"),
        (["--silence", "host='a"], "", "no closing quotation"),
        (["--alert-threshold", "host=a"], "", "needs one `lost`"),
        ([], "[[incidents.alert-threshold]]\nlost = 5", "not a duration"),
        ([], "[[incidents.silence]]\nhost = []", "'host' has no value"),
        ([], "[incidents.silence]\nlabel = 'role'", "not NAME=VALUE"),
        (["--webhook", "ftp://secret@a"], "", "--webhook is malformed"),
        (["--link", "http://a/?token=x"], "", "with no token"),
        (["--since", "1h"], "", "take no range"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(options, config, cause, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("stallscope.cli.alert_options.set_up_logging", lambda level: None)
    (tmp_path / "config.toml").write_text(config)
    words = [
        "incidents",
        "--watch",
        "--webhook",
        "http://127.0.0.1:1/",
        "--config",
        str(tmp_path / "config.toml"),
    ]
    assert run([*words, *options]) == 2
    printed = capsys.readouterr().err
    assert cause in printed and "secret" not in printed


def test_a_receiver_needs_watch_only_if_it_was_typed(tmp_path, capsys):
    (tmp_path / "config.toml").write_text("[incidents]\nwebhook = 'http://127.0.0.1:1/'")
    words = ["incidents", "--store", str(tmp_path / "absent"), "--config", str(tmp_path / "config.toml")]
    assert run(words) == 1 and "There is no store" in capsys.readouterr().err
    assert (
        run([*words, "--webhook", "http://127.0.0.1:1/"]) == 2 and "Give --watch" in capsys.readouterr().err
    )


KEYS = st.sampled_from(["host", "service", "label", "until", "lost", "x", ""])


@given(st.lists(st.tuples(KEYS, st.text(max_size=12) | st.just("2026-13-01"))), st.text(max_size=3))
def test_any_rule_is_read_or_refused(pairs, rest):
    for flag in ("--silence", "--alert-threshold"):
        try:
            assert isinstance(Rule.parse(flag, shlex.join(map("=".join, pairs)) + rest, UTC), Rule)
        except UsageError as error:
            assert error.cause.startswith(f"In {flag} ")


@given(st.text(st.characters(codec="ascii", min_codepoint=1, max_codepoint=126), min_size=1))
def test_any_name_in_the_file_matches_itself(name):
    (text,) = as_rules(tomllib.loads(f"host = {json.dumps(name)}"))
    assert Rule.parse("--silence", text, UTC).patterns["host"].match(name)
