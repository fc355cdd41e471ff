"""As much of ClickHouse's HTTP interface as the client uses, over chdb, on loopback. For tests only.

Run as `python stand_in.py DIR [CERTIFICATE KEY]`. It prints its HTTP port, then its HTTPS port.
"""

import base64
import re
import ssl
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

USER, PASSWORD = "tester", "correct horse"
_TRANSPORT = re.compile(r"wait_end_of_query|client_protocol_version|query_id|.*http_.*")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self._body()
        if (
            self.headers["Authorization"]
            != "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        ):
            self._fail(403, "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
            return
        try:
            self._reply(200, self._run(dict(parse_qsl(urlsplit(self.path).query)), body))
        except RuntimeError as error:
            self._fail(500, str(error))

    def _run(self, options, body):
        import chdb
        import zstandard

        if self.headers["Content-Encoding"] == "zstd":
            body = zstandard.decompress(body)
        sql = options.pop("query", None)
        with chdb.connect(sys.argv[1]) as session, tempfile.NamedTemporaryFile() as data:
            if database := options.pop("database", None):
                session.query(f"USE {database}")
            if settings := [f"{k} = '{v}'" for k, v in options.items() if not _TRANSPORT.fullmatch(k)]:
                session.query("SET " + ", ".join(settings))
            if sql and body:
                data.write(body)
                data.flush()
                sql = sql.replace(" FORMAT ", f" FROM INFILE '{data.name}' FORMAT ")
            return session.query(sql or body.decode(), "TabSeparated").bytes()

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _fail(self, status, message):
        code = re.search(r"Code: (\d+)", message)[1]
        self._reply(status, message.encode(), {"X-ClickHouse-Exception-Code": code})

    def _reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def main():
    import chdb

    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    if sys.argv[2:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*sys.argv[2:])
        servers[1].socket = context.wrap_socket(servers[1].socket, server_side=True)
    with chdb.connect(sys.argv[1]):
        for server in servers:
            threading.Thread(target=server.serve_forever, daemon=True).start()
        print(*(server.server_port for server in servers), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
