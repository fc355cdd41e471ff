"""A Kubernetes control plane on loopback, from conda-forge, and its kubelet in a guest."""

import json
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from tests.deploy import services
from tests.guest.cache import cached
from tests.guest.lab import BROKER_HOST
from tests.tracing import wait_until
from tests.transport.servers import Process, certificate, free_port

PACKAGES = ("kubernetes-server", "kubernetes-node", "kubernetes-client", "etcd")
_CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:latest"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
"""


def programs():
    def fill(folder):
        assert shutil.which("micromamba"), "install micromamba, which fetches Kubernetes from conda-forge"
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", folder / "env", *PACKAGES], check=True, capture_output=True)

    return cached("kubernetes", fill) / "env/bin"


def put_kubelet(root):
    shutil.copy(programs() / "kubelet", root / "usr/local/bin")
    (root / "etc/containerd/config.toml").write_text(_CONTAINERD)


class ControlPlane:
    def __init__(self, folder):
        self.port, self._folder, self._token = free_port(), folder, secrets.token_hex(16)

    def _config(self, address):
        server = {"server": f"https://{address}:{self.port}", "insecure-skip-tls-verify": True}
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": "test", "user": {"token": self._token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )

    def kubectl(self, *arguments, input=None, check=True):
        command = [
            programs() / "kubectl",
            f"--kubeconfig={self._folder}/config",
            f"--cache-dir={self._folder}",
        ]
        done = subprocess.run([*command, *arguments], input=input, capture_output=True, text=True)
        assert not check or (done.returncode == 0 and "Warning" not in done.stderr), done.stderr
        return done.stdout

    @contextmanager
    def running(self):
        folder, etcd = self._folder, f"http://127.0.0.1:{free_port()}"
        folder.mkdir()
        (folder / "config").write_text(self._config("127.0.0.1"))
        (folder / "tokens").write_text(f"{self._token},admin,1,system:masters\n")
        cert, key = certificate(folder)
        client = f"--kubeconfig={folder}/config --leader-elect=false --secure-port=0"
        commands = {
            "etcd": f"--data-dir={folder}/etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            "kube-apiserver": f"--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={self.port} "
            f"--cert-dir={folder} --token-auth-file={folder}/tokens --allow-privileged "
            f"--service-account-key-file={cert} --service-account-signing-key-file={key} "
            "--authorization-mode=RBAC --service-account-issuer=test --service-cluster-ip-range=10.96.0.0/24 "
            "--advertise-address=10.0.2.100 --endpoint-reconciler-type=none",
            # Not the nodes' controller: an emulated node is slow to report, and would lose its pods.
            "kube-controller-manager": f"{client} --controllers=daemonset,serviceaccount",
            "kube-scheduler": client,
        }
        with ExitStack() as stack:
            for name, options in commands.items():
                server = Process([programs() / name, *options.split()], folder / f"{name}.log", "")
                stack.callback(server.start(wait=False).end)
                if name == "kube-apiserver":
                    wait_until(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", name)
            yield self

    def join(self, guest):
        """Pods must use the host's network, since the node has no plugin for their own."""
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cgroupDriver": "systemd",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "resolvConf": "",
            "runtimeRequestTimeout": f"{services.PATIENCE_S}s",
        }
        guest.run("cat >/etc/kubelet.json", input=json.dumps(settings))
        guest.run("cat >/etc/kubeconfig", input=self._config(BROKER_HOST))
        kubelet = "kubelet --config=/etc/kubelet.json --kubeconfig=/etc/kubeconfig --node-ip=10.0.2.15"
        guest.run(f"systemd-run --unit=kubelet {kubelet}")
