"""Names from written-out files. tests/deploy/containers has a real Docker and a real kubelet."""

import json
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.privileged.operations.containers import names
from stallscope.collector.probes.sched.containers import ContainerNames
from stallscope.schemas.tables.containers import REPEAT_AFTER_NS

UID, ID, OTHER = "1b2c3d4e-0000-4111-8222-333344445555", "a" * 64, "b" * 64
S = 10**9


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def test_a_pods_container_its_sandbox_and_a_stranger(tmp_path):
    put(tmp_path / f"var/log/pods/kube-system_dns-5d_{UID}/core-dns/0.log")
    put(tmp_path / f"var/log/containers/dns-5d_kube-system_core-dns-{ID}.log")
    put(tmp_path / "var/log/pods/lost+found")
    assert names([[UID, ID], [UID, OTHER], ["", "../x"]], tmp_path) == [
        ["kube-system", "dns-5d", "core-dns"],
        ["kube-system", "dns-5d", ""],
        ["", "", ""],
    ]


def test_docker_with_its_data_moved_and_podman(tmp_path):
    put(tmp_path / "etc/docker/daemon.json", {"data-root": "/data/docker"})
    put(
        tmp_path / f"data/docker/containers/{ID}/config.v2.json",
        {"Name": "/backup", "Config": {"Env": ["A=b"]}},
    )
    put(
        tmp_path / "var/lib/containers/storage/overlay-containers/containers.json",
        [{"id": OTHER, "names": ["db"]}],
    )
    assert names([["", ID], ["", OTHER]], tmp_path) == [["", "", "backup"], ["", "", "db"]]


_KEYS = st.sampled_from(["Name", "id", "names", "data-root"])
_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.just(ID),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner),
    max_leaves=5,
)


@given(_JSON)
def test_files_of_any_shape_give_text(tmp_path_factory, content):
    root = tmp_path_factory.getbasetemp() / "shapes"
    for file in (
        "etc/docker/daemon.json",
        f"var/lib/docker/containers/{ID}/config.v2.json",
        "var/lib/containers/storage/overlay-containers/containers.json",
    ):
        put(root / file, json.dumps(content))
    ((namespace, pod, container),) = names([["", ID]], root)
    assert (namespace, pod, type(container)) == ("", "", str)


def test_a_name_is_written_when_it_is_learnt_and_then_seldom():
    asked, written = [], []

    def answer(ids):
        asked.append(now)
        return [("shop", "web-0", "server" * (now >= 20 * S))] * len(ids)

    builder = ContainerNames(SimpleNamespace(host=SimpleNamespace(container_names=answer)))
    threads = SimpleNamespace(id=np.ones(1), cgroups=lambda _: ["/init.scope", f"/kubepods/pod{UID}/{ID}"])
    for now in range(0, REPEAT_AFTER_NS + 60 * S, 10 * S):
        written += [now for _ in builder.close_window(SimpleNamespace(time=now, threads=threads))]
    assert written == [0, 20 * S, 20 * S + REPEAT_AFTER_NS] and asked == [0, 10 * S, *written[1:]]
