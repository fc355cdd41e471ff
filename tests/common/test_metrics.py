import socket

import pytest

from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.metrics import Metric, serve_metrics
from tests.transport.servers import get, listens


def test_metrics_are_escaped_and_survive_bad_clients():
    with serve_metrics("0", lambda: [Metric("odd", "gauge", "Odd", {'a"\n\\': 1}, "name")]) as port:
        socket.create_connection(("127.0.0.1", port)).close()
        assert get(port, "/")[0] == 404
        assert '# TYPE stallscope_odd gauge\nstallscope_odd{name="a\\"\\n\\\\"} 1\n' in get(port)[1]
        with pytest.raises(StallscopeError, match="in use"), serve_metrics(f"127.0.0.1:{port}", list):
            pass
    assert not listens(port)
    with pytest.raises(UsageError), serve_metrics("localhost", list):
        pass
