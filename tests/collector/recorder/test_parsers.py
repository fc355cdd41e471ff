import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.cli.recorder_options import parse_triggers
from stallscope.collector.recorder.settings import DEFAULT_THRESHOLDS_NS, RecorderSettings
from stallscope.common.errors import UsageError
from stallscope.transport.capture import Answer, Request

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3
)
REQUEST, ANSWER = MESSAGES = [Request(["db*"], 5, 6, "db2"), Answer("db1", "shipped", 1, 2)]


@pytest.mark.parametrize("message", MESSAGES)
def test_a_message_survives_the_trip_and_a_newer_versions_fields(message):
    assert type(message).decode(json.dumps({**vars(message), "new": 1}).encode()) == message
    assert type(message).decode(message.encode()) == message


@given(st.sampled_from(MESSAGES), st.data())
def test_a_message_with_any_field_changed_is_refused_or_read_as_it_was_sent(message, data):
    field, value = data.draw(st.sampled_from(sorted(vars(message)))), data.draw(VALUES)
    changed = {**vars(message), field: value}
    decoded = type(message).decode(json.dumps(changed).encode())
    if decoded is not None:
        assert vars(decoded) == changed and type(value) is type(getattr(message, field))
        assert type(message).decode(decoded.encode()) == decoded


@pytest.mark.parametrize(
    ("message", "field", "accepted", "refused"),
    [
        (REQUEST, "hosts", [[], ["["], ["a"] * 1000], ["db1", [1], [["a"]], ["a\n"], ["a"] * 1001, None]),
        (REQUEST, "last_ns", [0, 3600 * 10**9], [-1, 3600 * 10**9 + 1, 5.0, True, "5", None]),
        (REQUEST, "next_ns", [0, 600 * 10**9], [-1, 600 * 10**9 + 1, 6.0, True, "6", None]),
        (REQUEST, "peer_of", ["", "a" * 300], ["a" * 301, "\x1b[2J", 1, None]),
        (REQUEST, "id", ["0", "f" * 32], ["", "f" * 33, "g", "f\n", 1, None]),
        (ANSWER, "host", ["a" * 300], ["", "a" * 301, "\x1b[2J", 1, None]),
        (ANSWER, "state", ["started", "refused"], ["", "done", ["started"], None]),
        (ANSWER, "since", [0, 2], [-1, 3, 1.0, True, None]),
        (ANSWER, "until", [1, 2**62], [0, 2**62 + 1, "2", None]),
        (ANSWER, "missing_ns", [2**62], [-1, 2**62 + 1, None]),
        (ANSWER, "reason", ["a" * 300], ["a" * 301, "a\n", 0, None]),
    ],
)
def test_each_field_has_its_bounds(message, field, accepted, refused):
    def is_read(value):
        return type(message).decode(json.dumps({**vars(message), field: value}).encode()) is not None

    assert list(filter(is_read, accepted + refused)) == accepted


@pytest.mark.parametrize(
    ("hosts", "concerned"),
    [
        ([], ["db1", "db12", "DB1", "web[1]", "web1"]),
        (["db1"], ["db1"]),
        (["db*"], ["db1", "db12"]),
        (["db??", "D*"], ["db12", "DB1"]),
        (["web[1]"], ["web[1]", "web1"]),
        (["", "[", "b1", "db.", "[z-a]"], []),
    ],
)
def test_a_request_concerns_the_hosts_that_it_names(hosts, concerned):
    request = Request.decode(json.dumps({**vars(REQUEST), "hosts": hosts}).encode())
    assert list(filter(request.concerns, ["db1", "db12", "DB1", "web[1]", "web1"])) == concerned


@given(st.binary() | VALUES.map(lambda value: json.dumps(value).encode()) | st.just(b"[" * 100_000))
def test_anything_else_is_no_message(payload):
    assert Request.decode(payload) is None and Answer.decode(payload) is None


def test_triggers_change_the_defaults():
    assert parse_triggers("wait=200ms, work=off") == {
        "wait": 2 * 10**8,
        "blocked": 5 * 10**9,
        "rds": 3 * 10**9,
    }
    assert parse_triggers("off,rds=1s") == {"rds": 10**9}
    assert parse_triggers("off") == {}


@given(st.lists(st.sampled_from([*DEFAULT_THRESHOLDS_NS, "=", ",", "off", "1s", "0"]) | st.text(max_size=3)))
def test_any_triggers_are_understood_or_explained(pieces):
    try:
        thresholds = RecorderSettings(thresholds_ns=parse_triggers("".join(pieces))).thresholds_ns
    except UsageError as error:
        assert error.fix
    else:
        assert thresholds.keys() <= DEFAULT_THRESHOLDS_NS.keys() and all(thresholds.values())
