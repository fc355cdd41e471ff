"""Debian's archive, for any release and architecture. The host's own apt stays as it is."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.guest.host import GuestError, call

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def sources(suite: str) -> list[str]:
    """Lines for sources.list, with the release that a suite such as bookworm-backports adds to."""
    mirror = _mirror()
    archive = f"{mirror}-security" if suite.endswith("-security") else mirror
    places = dict.fromkeys([(mirror, suite.partition("-")[0]), (archive, suite)])
    return [f"deb [signed-by={KEYRING}] {url} {name} main" for url, name in places]


def _mirror() -> str:
    """Where this machine gets Debian from."""
    wanted = ["Origin: Debian", "Label: Debian"]
    mirrors = call("apt-get", "indextargets", "--format", "$(REPO_URI)", *wanted).decode().split()
    if not mirrors:
        raise GuestError("apt knows no Debian mirror: the lab needs Debian's sources and `apt-get update`")
    return mirrors[0].rstrip("/")


class Apt:
    """Has sources and state of its own, with nothing installed."""

    def __init__(self, suite: str, arch: str, state: Path) -> None:
        for name in ("lists/partial", "archives/partial", "empty"):
            (state / name).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text("\n".join(sources(suite)))
        settings = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "empty",
            "Dir::Etc::Preferences": state / "empty/preferences",
            "Dir::Etc::PreferencesParts": state / "empty",
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::Archives": state / "archives",
            "Dir::Cache::pkgcache": state / "pkgcache.bin",
            "Debug::NoLocking": "true",
            "Acquire::Languages": "none",
            "APT::Architecture": arch,
            "APT::Architectures": arch,
        }
        self._options = [f"--option={key}={value}" for key, value in settings.items()]
        self._archives = state / "archives"
        call("apt-get", *self._options, "update", "--error-on=any")
        self._options.append(f"--option=APT::Default-Release={suite}")

    def dependencies(self, package: str) -> list[str]:
        lines = call("apt-cache", *self._options, "depends", package).decode().splitlines()
        return [line.split()[1] for line in lines if line.split()[0] in ("Depends:", "PreDepends:")]

    def download(self, *packages: str, alone: bool = False) -> list[Path]:
        """With all that they depend on, unless `alone`. Returns every file so far."""
        verb = ["download"] if alone else ["install", "--download-only", "--yes", "--no-install-recommends"]
        call("apt-get", *self._options, *verb, *packages, cwd=self._archives)
        return sorted(self._archives.glob("*.deb"))


@contextmanager
def apt(suite: str, arch: str = "amd64") -> Iterator[Apt]:
    with tempfile.TemporaryDirectory(prefix="stallscope-apt-") as state:
        yield Apt(suite, arch, Path(state))


def unpack(packages: list[Path], root: Path) -> None:
    for package in packages:
        call("dpkg-deb", "--extract", package, root)
