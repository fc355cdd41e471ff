"""An application server, which prints its port. /delay?SECONDS slows its answers; /news is a long poll."""

import itertools
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

news, asked = threading.Condition(), threading.Event()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    delay = 0

    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == "/delay":
            Handler.delay = float(query)
        elif path == "/news":
            with news:
                asked.set()
                news.wait()
        elif self.delay:
            time.sleep(self.delay)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


server = Server(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever).start()
print(server.server_port)
asked.wait()
for pause in itertools.chain([0.02], itertools.repeat(2.5)):
    time.sleep(pause)
    with news:
        news.notify_all()
