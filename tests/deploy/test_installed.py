"""The package as users get it: built, and installed away from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.guest.roots import copy_checkout


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    copy = copy_checkout(tmp_path_factory.mktemp("repository"))
    run(
        "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test",
        shell=True,
        cwd=copy,
    )
    return copy


@pytest.mark.kernel
@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.thorough  # in a full run, the Debian package stands for it
def test_record_and_reports_work_outside_the_checkout(tmp_path, repository, origin):
    requirement = f"git+file://{repository}"
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)  # by way of the sdist
        (requirement,) = (tmp_path / "dist").glob("*-cp311-abi3-*.whl")
    environment = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        tmp_path / "site",
        requirement,
        env={**os.environ, "CC": "false"} if origin == "wheel" else None,  # a wheel needs no compiler
    )
    # The dependencies are borrowed, since chdb is half a gigabyte. The checkout's own .pth is not read.
    (site,) = environment.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(f"{tmp_path / 'site'}\n{sysconfig.get_path('purelib')}\n")
    python = environment / "bin/python"
    assert str(tmp_path) in run(python, "-c", "import stallscope; print(stallscope.__file__)", cwd=tmp_path)

    def files(root):
        folders = [path.name for path in (repository / "src/stallscope").iterdir() if path.is_symlink()]
        found = (path for folder in folders for path in (root / folder).rglob("*") if path.is_file())
        return {path.relative_to(root) for path in found if path.suffix != ".pyc"}

    built = {Path("collector", folder, "_native.abi3.so") for folder in ("core", "importers")}
    assert files(tmp_path / "site/stallscope") == files(repository) | built
    command = (python, tmp_path / "site/bin/stallscope")
    run(*command, "record", "--store", "store", "--", "sleep", "0.2", cwd=tmp_path)
    report = json.loads(
        run(*command, "thieves", "--store", "store", "--comm", "sleep", "--format", "json", cwd=tmp_path)
    )
    assert max(row["sleep_ns"] + row["unknown_ns"] for row in report["threads"]) > 150_000_000
    why = run(*command, "why", "--store", "store", "--comm", "sleep", "--table", "verdict", cwd=tmp_path)
    assert why.startswith("sleep (")
