"""Every report in every format prints what it printed before, and its result is of its declared type."""

import types
from dataclasses import fields
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from stallscope.analysis.shared.report import Report
from tests.golden.transcripts import TRANSCRIPTS, commands, guests_store, printed

pytestmark = [pytest.mark.one_engine, pytest.mark.slow]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with guests_store(tmp_path_factory.mktemp("golden")) as opened:
        yield opened


def misfits(value, kind, place):
    """Types must be exact: Python's callers get these values, and must get what JSON would give."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        return min((misfits(value, each, place) for each in arguments), key=len)
    if is_typeddict(kind) and isinstance(value, dict):
        hints = get_type_hints(kind)
        if not kind.__required_keys__ <= value.keys() <= hints.keys():
            return [f"{place} has the fields {list(value)}"]
        return [each for key, item in value.items() for each in misfits(item, hints[key], f"{place}.{key}")]
    if origin in (list, dict) and type(value) is origin:
        items = value if origin is list else value.values()
        return [each for item in items for each in misfits(item, arguments[-1], place)]
    fits = kind is Any or type(value) is kind or (kind is float and type(value) is int)
    return [] if fits else [f"{place} is {value!r:.60}, and not {kind}"]


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda path: path.stem)
def test_a_report_prints_its_transcript(store, transcript, monkeypatch):
    results, run = [], Report.run
    monkeypatch.setattr(Report, "run", lambda *given: results.append(run(*given)) or results[-1])
    for command, output in commands(transcript).items():
        assert printed(store, command) == output, command
    assert results
    for result in results:
        hints = get_type_hints(type(result))
        for name in {each.name for each in fields(result)} & result.data().keys():
            assert not set(misfits(getattr(result, name), hints[name], name))
