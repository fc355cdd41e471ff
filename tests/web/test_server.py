"""`stallscope serve`, over HTTP."""

import ctypes
import json
import re
import subprocess
from html import unescape
from urllib.parse import quote

import pytest

from stallscope.cli.main import run
from tests.store.servers import copy_of_empty_store
from tests.tracing import stallscope, wait_until
from tests.transport.servers import certificate, free_port
from tests.web.conftest import serving

pytestmark = pytest.mark.waits

CLONE_NEWNET = 0x40000000
ENDLESS = "SELECT sum(number) AS endless FROM numbers(1000000000000000) WHERE sleep(0.05) = 0"


def test_it_needs_its_token_and_then_remembers_it(site):
    for token in (None, "Bearer wrong", "Bearer é"):
        refused = site.get("hosts?host=db1", authorization=token)
        assert (
            refused.status == 401
            and 'name="host" value="db1"' in refused.text
            and "--store" not in refused.text
        )
    assert site.get("api/hosts", authorization=None).json()["error"] == "This server needs its token"
    first = site.get(f"sql?token={site.token}", authorization=None)
    cookie, *attributes = first.headers["Set-Cookie"].split("; ")
    assert (
        first.status == 200 and site.token not in first.text and {"HttpOnly", "SameSite=lax"} <= {*attributes}
    )
    assert site.get("sql", authorization=None, cookie=cookie).status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8080"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "rebound.example.com"}, 403),
        ({"host": "10.0.0.1"}, 403),
        ({"host": "a.example.com@localhost"}, 403),
        ({"host": "[bad"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:2"}, 403),
        ({"origin": "null"}, 403),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}, 200),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "script"}, 403),
    ],
)
def test_it_checks_host_and_origin(site, headers, status):
    answer = site.get("sql", **headers)
    policy = answer.headers["Content-Security-Policy"]
    assert answer.status == status and "default-src 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("why?pid=x", 400, "Invalid value for '--pid'"),
        ("?since=soon", 400, "'soon' is not a time"),
        ("thieves?hots=a", 400, "Did you mean 'host'"),
        ("thieves?top=1&top=2", 400, "given twice"),
        ("thieves?" + "host=a&" * 201, 400, "over 200 parameters"),
        ("hosts?format=pdf", 400, "no format 'pdf'"),
        ("why?host=nowhere", 404, "No host matches 'nowhere'"),
        ("incidents?id=gone", 404, "There is no incident 'gone'"),
        ("timeline?host=Web1", 404, "There is no detail"),
        ("thiefs", 404, "Did you mean 'thieves'"),
        ("static/../../store/store.py", 404, "There is no page"),
        ("sql?query=SELECT+(", 400, "Syntax error"),
        # It can only read.
        ("sql?query=DROP+TABLE+health_data", 400, "DROP is not allowed"),
        ("captures?ids=a&pin=true", 400, "no parameter 'pin'"),
        ("why?live=1s", 400, "no parameter 'live'"),
        ("why?max_time=1d", 400, "no parameter 'max_time'"),
    ],
)
def test_a_mistake_gets_a_page_that_names_its_cause(site, path, status, cause):
    answer = site.get(path)
    assert (answer.status, answer.headers.get_content_type()) == (status, "text/html")
    assert cause in unescape(answer.text)


def test_it_takes_no_post_and_runs_no_query_that_another_site_links_to(site):
    assert site.get("sql?query=SELECT+1", "POST").status == 405
    linked = site.get("sql?query=SELECT+41%2B1", sec_fetch_site="cross-site", sec_fetch_dest="document")
    assert "was not run" in linked.text and ">SELECT 41+1</textarea>" in linked.text


@pytest.mark.parametrize(
    "page",
    ["incidents?service=o*", "why?host=Web1&pid=101", "rds?matrix=true&tos=0", "sql?query=--%0ASELECT+'a'"],
)
def test_a_pages_command_gives_its_json(site, page, capsys):
    shown = unescape(re.search(r'<code class="command">(.*?)</code>', site.get(page).text, re.S)[1])
    _, report, *words, _ = subprocess.check_output(
        ["bash", "-c", f"printf '%s\\0' {shown}"], text=True
    ).split("\0")
    assert run([report, "--format", "json", *words]) == 0
    assert json.loads(capsys.readouterr().out) == site.get(f"api/{page}").json()


def test_downloads_are_the_commands_files(site):
    table, page = site.get("api/hosts?format=csv&table=hosts"), site.get("api/why?host=Web1&format=html")
    assert (
        table.text.startswith("host,status,") and 'filename="why.html"' in page.headers["Content-Disposition"]
    )
    assert "copy_everything" in page.text and "href=" not in re.sub(r'href="(#|data:)', "", page.text)


def test_a_slow_query_blocks_no_other_and_ends_with_its_page(site):
    def running():
        query = "SELECT count() AS n FROM system.processes WHERE query LIKE 'SELECT sum(number) AS endless%'"
        return site.get(f"api/sql?query={quote(query)}").json()["rows"][0]["n"]

    slow = [site.send(f"sql?query={quote(ENDLESS)}") for _ in range(2)]
    wait_until(lambda: running() == 2, "both to start")
    assert site.get("api/hosts").status == 200 and running() == 2
    for left, connection in zip((1, 0), slow, strict=True):
        connection.close()
        wait_until(lambda left=left: running() == left, "its end", 60)


def test_a_store_that_is_missing_and_then_empty_is_named_with_tls_and_a_token_file(tmp_path):
    cert, key = certificate(tmp_path)
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf a-token-from-notepad\r\n")
    options = ["--tls-cert", cert, "--tls-key", key, "--token-file", tmp_path / "token"]
    with serving(tmp_path / "store", *options) as site:
        assert site.address == f"https://127.0.0.1:{site.port}/"
        site.authority, site.token = cert, "a-token-from-notepad"
        assert "There is no store at" in site.get("").text
        copy_of_empty_store(tmp_path)
        empty = site.get(f"?token={site.token}")
        assert "The store has no data" in empty.text and "Secure" in empty.headers["Set-Cookie"]


def test_an_unreachable_store_is_named_behind_a_proxy():
    port = free_port()
    options = ["--listen", port, "--proxy", "https://ops.example.com/stalls", "--no-token"]
    with serving(f"http://127.0.0.1:{free_port()}", *options) as site:
        assert site.address == "https://ops.example.com/stalls/"
        site.port = port
        answer = site.get("", host="ops.example.com", origin="https://ops.example.com", authorization=None)
        assert answer.status == 503 and "Can't reach the store" in unescape(answer.text)
        assert not re.search(r'(href|src|action)="(/|http)', answer.text)


def test_any_other_address_needs_tls_or_a_proxy(tmp_path):
    """In a network namespace of its own, so that nothing listens beyond loopback here."""
    cert, key = certificate(tmp_path)
    for options, cause in (
        ([], "is not loopback"),
        (["--tls-cert", cert, "--tls-key", key, "--no-token"], "anybody"),
        (["--tls-cert", key], "not a certificate"),
    ):
        done = stallscope("serve", "--listen", "0.0.0.0:0", *options, status=2, preexec_fn=_own_network)
        assert cause in done.stderr


def _own_network():
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
