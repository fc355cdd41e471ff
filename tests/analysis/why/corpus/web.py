"""nginx, the application servers behind it, and curl."""

import time
from string import Template

from tests import servers
from tests.analysis.why.corpus.case import Culprit, Delay
from tests.analysis.why.corpus.scene import PROGRAMS, family, output, python, scene
from tests.transport.servers import free_port

_CURL = ["curl", "--disable", "--silent", "--show-error", "--fail", "--noproxy", "*"]


def get(url):
    servers.run(*_CURL, "--max-time", 60, url)


class Curl:
    """Requests on one connection, at a rate. Their replies must be empty."""

    def __init__(self, act, url, count, rate="10/s"):
        self.process = act.start(*_CURL, "--rate", rate, "-w", r"%{time_total}\n", f"{url}?[1-{count}]")
        self.pids = [self.process.pid]

    def longest(self):
        return max(map(float, output(self.process).split()))


class Upstream:
    def __init__(self, stage):
        process = stage.start(*python("upstream.py"))
        self.pid, self.port = process.pid, int(process.stdout.readline())
        self.url = f"http://127.0.0.1:{self.port}"

    def delay(self, seconds):
        get(f"{self.url}/delay?{seconds}")


def _nginx(stage, upstreams):
    """Its pid and URL."""
    port, folder = free_port(), stage.folder
    listed = " ".join(f"server 127.0.0.1:{upstream.port};" for upstream in upstreams)
    template = Template((PROGRAMS / "nginx.conf").read_text())
    (folder / "nginx.conf").write_text(template.substitute(port=port, upstreams=listed))
    words = ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    pid = stage.enter_context(servers.serving(folder, words, (folder / "nginx.pid").exists))
    url = f"http://127.0.0.1:{port}/"
    get(f"{url}?[1-20]")
    return pid, url


@scene()
def nginx_upstream(stage):
    """One of two upstreams takes 1.5 s over each answer, for a while."""
    upstreams = _, slow = Upstream(stage), Upstream(stage)
    _, url = _nginx(stage, upstreams)
    with stage.act() as act:
        curl = Curl(act, url, 40)
        usual = curl.longest()
    yield act.healthy("nginx_upstream:twin", pids=curl.pids)

    with stage.act() as act:
        curl = Curl(act, url, 40)
        time.sleep(2)
        slow.delay(1.5)
        time.sleep(4)
        slow.delay(0)
        delay = Delay(usual, curl.longest(), at_least=1)
    culprit = Culprit("python3", ["peer"], [slow.pid], resource_kinds=["socket"], through="nginx")
    yield act.stalled("nginx_upstream", culprit, delay, pids=curl.pids)


@scene(healthy=["keep_alive:client", "keep_alive:nginx", "keep_alive:upstream", "nginx_no_clients"])
def nginx_idle(stage):
    """Connections to nginx and from it stay open for the 3 s between requests. Then nobody calls."""
    upstream = Upstream(stage)
    nginx, url = _nginx(stage, [upstream])
    with stage.act(whole_windows=True) as act:
        curl = Curl(act, url, 3, rate="20/m")
        curl.longest()
    yield act.healthy("keep_alive:client", pids=curl.pids)
    yield act.healthy("keep_alive:nginx", pids=family(nginx))
    yield act.healthy("keep_alive:upstream", pids=[upstream.pid])

    with stage.act(whole_windows=True) as act:
        time.sleep(8)
    yield act.healthy("nginx_no_clients", pids=family(nginx))


@scene(healthy=["http_long_poll", "http_long_poll:server"])
def http_long_poll(stage):
    """Each request is held until there is news, which comes almost at once and then every 2.5 s."""
    server = Upstream(stage)
    with stage.act(whole_windows=True) as act:
        curl = Curl(act, f"{server.url}/news", 3)
        assert curl.longest() > 2
    yield act.healthy("http_long_poll", pids=curl.pids)
    yield act.healthy("http_long_poll:server", pids=[server.pid])
