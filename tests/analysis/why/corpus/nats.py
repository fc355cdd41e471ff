"""nats-server, for Go's runtime: any thread may take up a request, and spare ones sleep on a futex."""

import subprocess

from stallscope.transport.local_broker import find_server
from tests.analysis.why.corpus.scene import output, python, scene
from tests.transport.servers import free_port


@scene(healthy=["nats_long_poll"], alone=True)  # on one CPU it has no spare threads
def nats_long_poll(stage):
    port = free_port()
    words = ["--addr", "127.0.0.1", "--port", port, "--jetstream", "--store_dir", stage.folder]
    server = stage.start(find_server(), *words, stderr=subprocess.STDOUT)
    next(line for line in server.stdout if "Server is ready" in line)
    with stage.act() as act:
        worker = act.start(*python("subscriber.py"), port, 12)
        output(worker)
    yield act.healthy("nats_long_poll", pids=[worker.pid])
