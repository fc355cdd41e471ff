"""Stand-ins for a registry's images, and a guest that has Docker. No registry or archive is in its reach."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib

from tests.deploy import services
from tests.guest import archive, roots
from tests.guest.host import CHECKOUT, call

ENGINE = ("docker.io", "docker-cli", "docker-buildx", "docker-compose", "iptables", "openssl", "procps")
# Each with what `docker import` needs to make it behave as the real one does.
IMAGES = {
    "debian:12-slim": [],
    "nats:2.10": ['ENTRYPOINT ["nats-server"]'],
    "clickhouse/clickhouse-server:latest": ['ENTRYPOINT ["python3", "/serve.py"]'],
}
# The real server inside chdb, set up from the real image's variables.
_CLICKHOUSE = '''import os, chdb
user, password = os.environ["CLICKHOUSE_USER"], os.environ["CLICKHOUSE_PASSWORD"]
open("users.xml", "w").write(f"""<clickhouse><profiles><default/></profiles><users><default><password/>
<networks><ip>127.0.0.1</ip></networks></default><{user}><password>{password}</password>
<networks><ip>::/0</ip></networks></{user}></users></clickhouse>""")
open("config.xml", "w").write("""<clickhouse><listen_host>0.0.0.0</listen_host><http_port>8123</http_port>
<users_config>users.xml</users_config></clickhouse>""")
print(chdb._chdb.query("SYSTEM START LISTEN HTTP; SELECT sleepEachRow(1) FROM numbers(86400)"
    " SETTINGS max_block_size = 1 FORMAT Null", "TabSeparated", path="/var/lib/clickhouse").error_message())
'''


def disk(folder, more=lambda root: None):
    """Debian 13, with the checkout at /root/stallscope and the stand-ins as archives in /root/images."""
    with roots.disk(
        roots.bare("trixie", (*roots.LAB, *roots.SYSTEMD, *ENGINE)), folder / "root.img", 16
    ) as root:
        roots.copy_checkout(root / "root/stallscope")
        (root / "root/images").mkdir()
        for number, make in enumerate((_debian, _nats, _clickhouse)):
            call("tar", "-C", make(folder / "image"), "-cf", root / f"root/images/{number}.tar", ".")
            shutil.rmtree(folder / "image")
        more(root)
    return folder / "root.img"


def load(guest):
    for number, (name, changes) in enumerate(IMAGES.items()):
        options = [f"--change={each}" for each in changes]
        guest.run(
            ["docker", "import", *options, f"/root/images/{number}.tar", name], timeout=services.PATIENCE_S
        )


def _debian(root):
    """Bare, but its apt and pip find what the Dockerfile asks for in /srv."""
    roots.copy(roots.bare("bookworm"), root)
    lines = re.findall(
        r"--no-install-recommends ([\w -]+)", (CHECKOUT / "deploy/containers/Dockerfile").read_text()
    )
    debs = root / "srv/debs"
    debs.mkdir()
    with archive.apt("bookworm") as apt:
        for package in apt.download(*" ".join(lines).split()):
            shutil.copy(package, debs / package.name.replace("%", "_"))
    (debs / "Packages").write_bytes(call("dpkg-scanpackages", ".", cwd=debs))
    (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/srv/debs ./\n")
    (root / "etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"], "wheel"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--python-version=3.11", "--only-binary=:all:"]
    subprocess.run([*pip, "--dest", root / "srv/wheels", *wanted], check=True, capture_output=True)
    (root / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /srv/wheels\n")
    return root


def _nats(root):
    return roots.copy(roots.bare("trixie", ("nats-server",)), root)


def _clickhouse(root):
    roots.copy(roots.bare("bookworm", ("python3", "wget")), root)
    shutil.copytree(f"{sysconfig.get_path('platlib')}/chdb", root / "usr/lib/python3/dist-packages/chdb")
    (root / "serve.py").write_text(_CLICKHOUSE)
    return root
