"""A webhook that keeps what it gets, and Debian's Alertmanager. Both are on loopback."""

import json
import threading
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests import servers
from tests.transport.servers import free_port


class Hook:
    def __init__(self):
        self.url, self.status, self.tries = "", 200, 0
        self.posts, self.headers = [], []

    def events(self):
        return [(post["event"], post["incident"]["name"]) for post in self.posts]


@contextmanager
def webhook(port=0):
    hook = Hook()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), hook.status
            if status == 200:
                hook.headers.append(self.headers)
                hook.posts.append(content)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            hook.tries += 1

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        hook.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()


class Alertmanager:
    def __init__(self, url, hook):
        self.url, self._hook = url, hook

    def firing(self):
        with urllib.request.urlopen(f"{self.url}/api/v2/alerts") as answer:
            return json.load(answer)

    def is_ready(self):
        try:
            return self.firing() is not None
        except OSError:
            return False

    def notified(self, status):
        """What it has passed on, by culprit."""
        alerts = (alert for post in self._hook.posts for alert in post["alerts"] if alert["status"] == status)
        return {alert["labels"]["culprit"]: alert for alert in alerts}


@contextmanager
def alertmanager(folder, port=None):
    address = f"127.0.0.1:{port or free_port()}"
    with webhook() as hook:
        config = {
            "route": {
                "receiver": "hook",
                "group_by": ["incident"],
                "group_wait": "1s",
                "group_interval": "1s",
            },
            "receivers": [{"name": "hook", "webhook_configs": [{"url": hook.url}]}],
        }
        (folder / "alertmanager.yml").write_text(json.dumps(config))
        words = ["prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=alertmanager"]
        words += [f"--web.listen-address={address}", "--cluster.listen-address="]
        found = Alertmanager(f"http://{address}", hook)
        with servers.serving(folder, words, found.is_ready):
            yield found
