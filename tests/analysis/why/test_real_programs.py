"""From a default collector's summaries, `why` names the culprit of each fault, and accuses nobody else."""

import pytest

from tests.analysis.why.corpus import catalog
from tests.analysis.why.corpus.judge import judge, play
from tests.analysis.why.corpus.second import catalog as second

pytestmark = pytest.mark.kernel

SCENES = [*catalog.SCENES, *second.SCENES]


@pytest.fixture(scope="module")
def judgements(tmp_path_factory):
    found = {}
    for scenes in (catalog.SCENES, second.SCENES):
        folder = tmp_path_factory.mktemp("corpus")
        play(scenes, folder)
        found |= judge(scenes, folder)
    assert len(found) == sum(len(scene.cases) for scene in SCENES)
    return found


@pytest.mark.parametrize("name", [name for scene in SCENES for name in scene.faults])
def test_a_fault_is_blamed_on_its_culprit(judgements, name):
    assert judgements[name].mistakes == [], judgements[name].verdict.get("text")


@pytest.mark.parametrize("name", [name for scene in SCENES for name in scene.healthy])
def test_a_healthy_or_idle_program_is_not_called_stalled(judgements, name):
    assert judgements[name].mistakes == [], judgements[name].verdict.get("text")
