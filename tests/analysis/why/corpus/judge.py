"""Plays scenes under a default collector, and holds `why` to what is known of each case."""

import os
import re
from dataclasses import dataclass, field

from stallscope import StallscopeError
from stallscope.analysis.shared.selection import Selection
from stallscope.store import open_store
from tests.analysis.reports import answer, side_by_side
from tests.analysis.why.corpus.case import Case, Played
from tests.analysis.why.corpus.scene import perform
from tests.tracing import running, stallscope, wait_until, written_until

_DEFAULT_WINDOW_NS = 10 * 10**9


@dataclass(frozen=True)
class Judgement:
    case: Case | None  # none if it could not be played
    mistakes: list[str]
    verdict: dict = field(default_factory=dict)


def play(scenes, folder, window_ns=None):
    """Leaves the collector's batches and cases.json in the folder."""
    options = ["--window", f"{window_ns // 10**6}ms"] if window_ns else []
    environment = os.environ | {"STALLSCOPE_INSPECT": f"pid:{os.getpid()}"}

    def wait_for_rows(time_ns):
        wait_until(lambda: written_until(folder / "batches") >= time_ns, "the last act's window")

    with running("collect", "--output", folder / "batches", *options, env=environment):
        played = perform(scenes, window_ns or _DEFAULT_WINDOW_NS, wait_for_rows)
    played.save(folder / "cases.json")


def judge(scenes, folder):
    """The judgement of each of these scenes' cases that was played, by name. No capture helps."""
    played = Played.load(folder / "cases.json")
    if not (folder / "store").exists():
        stallscope("import", *sorted(folder.glob("batches/*summary*.batch")), "--store", folder / "store")
    names = (name for scene in scenes for name in scene.cases if name in played.cases | played.failures)

    def judgement(name):
        if name in played.cases:
            return _ask(store, played.cases[name])
        return Judgement(None, [f"not played: {played.failures[name]}"])

    with open_store(str(folder / "store")) as store:
        return side_by_side(judgement, {name: name for name in names})


def _ask(store, case):
    try:
        report = answer("why", store, Selection(**case.victim, since=case.since, until=case.until, top=0))
    except StallscopeError as error:
        return Judgement(case, [f"no verdict: {error}"])
    mistakes, (verdict,) = list(_mistakes(case, report)), report["verdict"]
    if case.culprit and case.culprit.ongoing and not _was_named_meanwhile(store, case, verdict):
        mistakes.append("it was not named while it lasted")
    return Judgement(case, mistakes, verdict)


def _was_named_meanwhile(store, case, verdict):
    return verdict["ongoing"] or store.query(
        """SELECT 1 FROM stall_windows WHERE ongoing AND toUnixTimestamp64Nano(time) < {until:Int64}
        AND tid = {tid:UInt32} AND relation = {relation:String} AND culprit_tid = {culprit:UInt32}""",
        {
            "until": case.until,
            "tid": verdict["tid"] or 0,
            "relation": verdict["relation"] or "",
            "culprit": verdict["culprit_tid"] or 0,
        },
    )


def _mistakes(case, report):
    status = report["verdict"][0]["status"]
    if not case.culprit:
        if status == "stalled":
            yield "it was not stalled"
        return
    if not case.delay.is_real:
        yield f"the scene is at fault, as its client saw no real delay: {case.delay}"
    if status == "stalled":
        yield from _misplaced_blame(case.culprit, report)
    else:
        yield f"status is {status}"


def _misplaced_blame(culprit, report):
    verdict = report["verdict"][0]

    def is_named(row):
        return re.fullmatch(culprit.name, row.get("name") or "")

    if not is_named(verdict):
        yield f"name is {verdict.get('name')}, not {culprit.name}"
    for key, right in (
        ("relation", culprit.relations),
        ("culprit_pid", culprit.pids),
        ("culprit_tid", culprit.tids),
        ("resource_kind", culprit.resource_kinds),
    ):
        if right and verdict.get(key) not in right:
            yield f"{key} is {verdict.get(key)}, not {' or '.join(map(str, right))}"
    if culprit.resource and not re.search(culprit.resource, verdict.get("resource") or ""):
        yield f"resource is {verdict.get('resource')}, not {culprit.resource}"
    if culprit.resource_kinds and not verdict.get("evidence"):
        yield "there is no evidence"
    waited_in = culprit.waited_in
    if culprit.each_waited_in:
        waited_in = [*waited_in, culprit.each_waited_in.get(str(verdict["tid"]), "a thread that waited")]
    for key, functions in (("user_frames", waited_in), ("culprit_frames", culprit.held_in)):
        for function in set(functions).difference(verdict[key] or ()):
            yield f"{key} lacks {function}: {verdict[key]}"
    for word in culprit.words:
        if not re.search(word, verdict["text"]):
            yield f"the text lacks {word}"
    chain = report["culprits"][0]["chain"] if report["culprits"] else []
    if culprit.through and culprit.through not in (step["comm"] for step in chain):
        yield f"the chain does not go through {culprit.through}"
    if (listed := sum(1 for stall in report["stalls"] if is_named(stall))) < culprit.stalls:
        yield f"{listed} of its stalls are listed, not {culprit.stalls} or more"
