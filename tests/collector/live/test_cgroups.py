import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.live.cgroups import CgroupPaths, Hierarchies, Hierarchy

V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
CPU = "35 25 0:31 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
PIDS = "36 25 0:32 /docker/abc /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n"
UNIFIED, V1_CPU = Hierarchy(0, "/sys/fs/cgroup", "/"), Hierarchy(4, "/sys/fs/cgroup/cpu,cpuacct", "/")


def read(proc, cgroup, mountinfo):
    (proc / "self").mkdir(exist_ok=True)
    (proc / "self/cgroup").write_text(cgroup)
    (proc / "self/mountinfo").write_text("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mountinfo)
    return Hierarchies.read(proc)


@pytest.mark.parametrize(
    ("cgroup", "mountinfo", "expected"),
    [
        ("0::/user.slice\n", V2, (UNIFIED, None)),
        ("7:pids:/\n4:cpu,cpuacct:/a:b\n0::/\n", PIDS + CPU + V2, (UNIFIED, V1_CPU)),
        (
            "7:pids:/\n4:cpu,cpuacct:/\n",
            PIDS + CPU,
            (Hierarchy(7, "/sys/fs/cgroup/pids", "/docker/abc"), V1_CPU),
        ),
        ("0::/\n", "", (None, None)),
    ],
)
def test_unified_hybrid_and_v1_hosts(tmp_path, cgroup, mountinfo, expected):
    assert read(tmp_path, cgroup, mountinfo) == Hierarchies(*expected)


@given(st.text("a -\\\t\n/é", min_size=1))
def test_any_mount_point(tmp_path, name):
    escaped = "".join(f"\\{ord(c):03o}" if c in " \t\n\\" else c for c in name)
    assert read(tmp_path, "0::/\n", V2.replace("/sys/fs/cgroup", f"/{escaped}")).naming.mount == f"/{name}"


def test_paths_come_from_the_tree_or_from_what_the_probe_remembered(tmp_path):
    unit = tmp_path / "system.slice/db.service"
    unit.mkdir(parents=True)
    hierarchies = Hierarchies(Hierarchy(0, str(tmp_path), "/"), V1_CPU)
    paths = CgroupPaths(hierarchies, lambda *key: {(4, 77): "/docker/gone"}.get(key))
    assert paths.path(unit.stat().st_ino, 1) == "/system.slice/db.service"
    assert paths.path(unit.stat().st_ino, 77) == "/docker/gone"
    assert (paths.path(1, 1), paths.path(2**32 - 5, 1)) == ("/", "")
