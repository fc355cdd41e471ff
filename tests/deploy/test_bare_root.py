"""The first steps of the README and of install.md, on a Debian that has only apt. They trace this kernel."""

import json
import shutil

import pytest

from tests.deploy import services
from tests.guest import installed, roots
from tests.guest.host import CHECKOUT

pytestmark = [pytest.mark.kernel, pytest.mark.thorough, pytest.mark.timeout(1200)]


@pytest.fixture
def root(request, tmp_path):
    yield roots.copy(roots.bare(request.param), tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


@pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)
def test_the_readmes_first_command(root):
    roots.copy_checkout(root / "root/stallscope")
    first = services.commands_in(CHECKOUT / "README.md", "quickstart").splitlines()[0]
    said = roots.run_in(root, first.removeprefix("sudo "), "/root/stallscope")
    assert "hog" in said and "victim" in said and "Traceback" not in said


@pytest.mark.parametrize("root", ["bookworm"], indirect=True)
def test_the_package_needs_one_command_and_no_compiler(root):
    package = installed.package(root / "tmp").name
    roots.run_in(root, f"apt-get update; apt-get install --yes --no-install-recommends /tmp/{package}")
    probes = json.loads(roots.run_in(root, "stallscope doctor --format json"))["probes"]
    assert {row["name"] for row in probes if not row["available"]} <= {"rds"}
    assert roots.run_in(root, "command -v cc gcc clang pip pip3 || true") == ""


@pytest.mark.parametrize("root", ["bookworm"], indirect=True)
def test_the_manuals_own_installation(root):
    manual = CHECKOUT / "docs/install.md"
    roots.copy_checkout(root / "root/stallscope")
    packages = " ".join(["systemd", *services.packages_for_debian(manual)])
    roots.run_in(root, f"apt-get update; apt-get install --yes --no-install-recommends {packages}")
    steps = services.commands_in(manual, "-m venv").replace("PYTHON", "python3")
    steps = steps.replace("systemctl daemon-reload", "")  # this root has not been booted
    assert "sched        ok" in roots.run_in(root, steps, "/root/stallscope")
