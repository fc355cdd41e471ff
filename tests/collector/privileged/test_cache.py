"""Compiled probes are kept between starts, on this kernel."""

import json
import os
import shutil

import pytest

from tests.tracing import Recording, stallscope

pytestmark = [pytest.mark.kernel, pytest.mark.waits]

NOBODY = 65534


def run(folder, *arguments, **options):
    environment = os.environ | {"STALLSCOPE_PROBE_CACHE": str(folder)}
    return stallscope(*arguments, "--probes", "sched", env=environment, **options)


def collect(folder, **options):
    return run(folder, "collect", "--output", folder.parent / "out", "--duration", "100ms", **options)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled") / "cache"
    collect(folder)
    return folder


@pytest.fixture
def kept(compiled, tmp_path):
    (path,) = shutil.copytree(compiled, tmp_path / "cache").iterdir()
    return path


def spoil(path):
    """Still well-formed, but the kernel would refuse it."""
    unit = json.loads(path.read_text())
    path.write_text(json.dumps(unit | {"code": dict.fromkeys(unit["code"], "00" * 8)}))


def test_a_later_start_traces_with_what_was_kept(kept, tmp_path):
    spoil(shutil.copytree(kept.parent, tmp_path / "spoilt") / kept.name)
    assert "The kernel refused the" in collect(tmp_path / "spoilt", status=1).stderr

    written, recording = kept.stat().st_mtime_ns, Recording(tmp_path / "store")
    done = run(kept.parent, "record", "--store", recording.store, "--", "sh", "-c", "echo $$; sleep 0.1")
    (shell,) = recording.report("thieves", "--pid", int(done.stdout))["threads"]
    assert shell["switches"] >= 2 and kept.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    "expose",
    [
        lambda path: path.chmod(0o666),
        lambda path: os.chown(path, NOBODY, NOBODY),
        lambda path: path.parent.chmod(0o1777),
        lambda path: os.chown(path.parent, NOBODY, NOBODY),
    ],
)
def test_code_that_another_user_could_have_written_is_not_loaded(kept, expose):
    spoil(kept)
    expose(kept)
    assert "ready" in collect(kept.parent).stderr


def test_a_file_that_was_cut_short_is_made_again_and_the_oldest_go(kept):
    whole = kept.read_bytes()
    kept.write_bytes(whole[:1000])
    for number in range(40):
        (old := kept.with_name(f"{number}.probes")).touch()
        os.utime(old, (number, number))
    collect(kept.parent)
    assert json.loads(kept.read_bytes()).keys() == json.loads(whole).keys()
    assert {path.stem for path in kept.parent.iterdir()} == {kept.stem, *map(str, range(9, 40))}


def test_a_folder_that_cannot_be_made_only_costs_the_compilation(tmp_path):
    (tmp_path / "file").touch()
    assert "ready" in collect(tmp_path / "file").stderr
