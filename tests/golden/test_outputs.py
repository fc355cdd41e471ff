"""Every report in every format prints what it printed before."""

import pytest

from tests.golden.transcripts import TRANSCRIPTS, commands, guests_store, printed

pytestmark = [pytest.mark.one_engine, pytest.mark.slow]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with guests_store(tmp_path_factory.mktemp("golden")) as opened:
        yield opened


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda path: path.stem)
def test_a_report_prints_its_transcript(store, transcript):
    expected = commands(transcript)
    assert expected
    for command, output in expected.items():
        assert printed(store, command) == output, command
