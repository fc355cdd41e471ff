"""What the scenes share. Each client in programs/ prints its longest operation, in seconds, as it ends."""

from pathlib import Path

from tests.analysis.why.corpus.scene import output

PROGRAMS = Path(__file__).with_name("programs")
_INTERPRETERS = {".js": ["node"], ".pl": ["perl"], ".rb": ["ruby", "--disable-gems"]}


def script(name):
    path = PROGRAMS / name
    return [*_INTERPRETERS[path.suffix], path]


def listening(owner, *words):
    """A server that prints its port when it is ready, and that port."""
    server = owner.start(*words)
    return server, int(server.stdout.readline())


def longest(client):
    return float(output(client))


def undisturbed(stage, *words):
    """A client's longest operation without a fault, in an act of its own."""
    with stage.act() as act:
        return longest(act.start(*words))
