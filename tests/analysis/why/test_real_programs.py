"""From a default collector's summaries, `why` names the culprit of each fault, and accuses nobody else."""

import pytest

from tests.analysis.why.corpus import catalog
from tests.analysis.why.corpus.judge import judge, play
from tests.analysis.why.corpus.second import catalog as second_catalog

pytestmark = pytest.mark.kernel

CORPORA = {"first": catalog.SCENES, "second": second_catalog.SCENES}


def cases(kind):
    def is_thorough(corpus, scene):
        """Scenes that play together take hardly longer than one."""
        return corpus == "second" or scene.alone

    return [
        pytest.param(corpus, name, marks=pytest.mark.thorough if is_thorough(corpus, scene) else (), id=name)
        for corpus, scenes in CORPORA.items()
        for scene in scenes
        for name in getattr(scene, kind)
    ]


def played(scenes, folder):
    play(scenes, folder)
    found = judge(scenes, folder)
    assert len(found) == sum(len(scene.cases) for scene in scenes)
    return found


@pytest.fixture(scope="module")
def first(request, tmp_path_factory):
    asked = {item.callspec.params["name"] for item in request.session.items if item.module is request.module}
    return played(
        [scene for scene in CORPORA["first"] if asked & set(scene.cases)], tmp_path_factory.mktemp("corpus")
    )


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    return played(CORPORA["second"], tmp_path_factory.mktemp("corpus"))


@pytest.mark.parametrize(("corpus", "name"), cases("faults"))
def test_a_fault_is_blamed_on_its_culprit(request, corpus, name):
    judged = request.getfixturevalue(corpus)[name]
    assert judged.mistakes == [], judged.verdict.get("text")


@pytest.mark.parametrize(("corpus", "name"), cases("healthy"))
def test_a_healthy_or_idle_program_is_not_called_stalled(request, corpus, name):
    judged = request.getfixturevalue(corpus)[name]
    assert judged.mistakes == [], judged.verdict.get("text")
