import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.cli.recorder_options import parse_triggers
from stallscope.collector.recorder.settings import DEFAULT_THRESHOLDS_NS, RecorderSettings
from stallscope.schemas.capture import Answer, Request
from stallscope.schemas.errors import UsageError

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3
)
MESSAGES = [Request(["db*"], 5, 6, "db2"), Answer("db1", "shipped", 1, 2)]


@pytest.mark.parametrize("message", MESSAGES)
def test_a_message_survives_the_trip_and_a_newer_versions_fields(message):
    assert type(message).decode(json.dumps({**vars(message), "new": 1}).encode()) == message
    assert type(message).decode(message.encode()) == message


@given(st.sampled_from(MESSAGES), st.data())
def test_a_message_with_any_field_changed_is_refused_or_usable(message, data):
    changed = {**vars(message), data.draw(st.sampled_from(sorted(vars(message)))): data.draw(VALUES)}
    decoded = type(message).decode(json.dumps(changed).encode())
    assert decoded is None or type(message).decode(decoded.encode()) == decoded
    assert not isinstance(decoded, Request) or decoded.concerns("db1") in (True, False)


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
