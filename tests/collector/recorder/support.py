"""The real pipeline and recorder over written-out events, on a clock that the test moves."""

from stallscope.collector.pipeline import Pipeline, Shipper
from stallscope.collector.probes.sched.probe import row_builders
from stallscope.collector.recorder.recorder import Recorder
from stallscope.collector.recorder.requests import Requests
from stallscope.collector.recorder.settings import RecorderSettings
from stallscope.collector.row_builder import Context, RowBuilder
from stallscope.collector.settings import DetailMode, Settings
from stallscope.schemas.columns import Tier
from stallscope.schemas.tables.health import ProbeState
from stallscope.transport.capture import Answer, Request
from tests.collector.core.script import MS, Collected, Script, ScriptedHost
from tests.store.support import SECOND, START

VICTIM, HOG = 10, 20


def taking_turns(end_ms, turn_ms=100):
    script = Script(cpus=1)
    script.start(1, 0, HOG, "hog")
    script.thread(VICTIM, "victim", 1)
    script.wake(2, 0, VICTIM, new=True)
    for turn in range(1, int(end_ms / turn_ms)):
        script.switch(2 + turn * turn_ms, 0, *((HOG, VICTIM) if turn % 2 else (VICTIM, HOG)))
    return script


class Reporting(RowBuilder):
    def __init__(self):
        self.found = []

    def stalls(self, thresholds_ns):
        return self.found


class Rig:
    def __init__(
        self, script, detail=DetailMode.TRIGGERED, host="test", offset=START, builders=row_builders, **own
    ):
        self.now, self.behind, self.probe = 0, False, Reporting()
        # A bustling script's would take seconds to turn into dicts.
        self.sink = Collected(left_out=["thread_intervals"] * (len(events := script.array()) > 100_000))
        context = Context(ScriptedHost(), {"sched": (ProbeState.ACTIVE, "")})
        settings, found = Settings(host, detail=detail), [*builders(context), self.probe]
        shipper, self.requests = Shipper(settings, 1, self.sink), Requests(host)
        self.recorder = Recorder(
            settings, RecorderSettings(**own), shipper, context, found, lambda: self.behind
        )
        self.accountant = Pipeline(
            settings, context, found, shipper, 0, lambda: offset, None, self.recorder
        ).accountant
        self.accountant.feed(events)

    def run_to(self, ms):
        while self.now < ms * MS:
            self.now = min(self.now + SECOND // 4, ms * MS)
            for cut in self.recorder.cuts_due(self.accountant.position, self.now):
                self.accountant.advance(cut, all_the_way=True)
            self.accountant.advance(self.now)
            while not self.behind and self.recorder.step():
                pass
        return self

    def ask(self, last_ms=30_000, next_ms=0, **more):
        """The list to which the answers will be added."""
        answers = []
        request = Request(last_ns=last_ms * MS, next_ns=next_ms * MS, **more)
        self.requests.put(request.encode(), lambda answer: answers.append(Answer.decode(answer)))
        for request, reply in self.requests.take():
            self.recorder.begin_requested(request, reply, self.now)
        return answers

    def finish(self):
        self.accountant.finish(self.now)
        self.recorder.finish(self.accountant.position)
        self.requests.close()
        return self

    @property
    def captures(self):
        return self.sink.tables["capture_spans"]

    @property
    def detail_batches(self):
        return [batch for batch in self.sink.batches if batch.header.tier is Tier.DETAIL]

    def shipped_ms(self):
        """Where the detail begins and ends, and how much there is, a repeat counting twice."""
        rows = self.sink.tables["cpu_spans"]
        spans = [(row["time"] - START, row["duration_ns"]) for row in rows if row["cpu"] == 0]
        return min(spans)[0] / MS, sum(max(spans)) / MS, sum(ns for _, ns in spans) / MS
