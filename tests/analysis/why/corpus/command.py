"""Plays scenes under a collector, and prints what `why` says of each case."""

import argparse
import sys
import tempfile
import textwrap
from pathlib import Path

from stallscope import StallscopeError
from stallscope.common.times import parse_duration
from tests.analysis.why.corpus.judge import judge, play
from tests.tracing import can_trace


def _describe(name, judgement):
    verdict, case = judgement.verdict, judgement.case
    facts = ("status", "relation", "name", "culprit_pid", "culprit_tid", "resource_kind", "evidence")
    said = " ".join(f"{key}={verdict[key]}" for key in facts if verdict.get(key) is not None)
    print(f"{'WRONG' if judgement.mistakes else 'right'} {name}: {said}")
    lines = [verdict.get("text", ""), *(f"! {mistake}" for mistake in judgement.mistakes)]
    if case and case.delay:
        lines.append(f"The client saw {case.delay}.")
    print(textwrap.indent("\n".join(filter(None, lines)), " " * 6))


def _score(title, names, judgements):
    judged = [judgements[name] for name in names if name in judgements]
    print(f"{title}: {sum(not judgement.mistakes for judgement in judged)} of {len(judged)} right")


def main(scenes):
    known = [scene.name for scene in scenes]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default all: {', '.join(known)}")
    parser.add_argument("--window", metavar="T", help="the collector's, if not its default")
    folders = parser.add_mutually_exclusive_group()
    folders.add_argument("--keep", type=Path, metavar="DIR", help="for the batches, store and cases.json")
    folders.add_argument("--judge", type=Path, metavar="DIR", help="judge what was kept, without playing")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no such scene: {', '.join(sorted(unknown))}")
    if arguments.keep and any(arguments.keep.glob("*")):
        parser.error(f"{arguments.keep} is not empty")
    if arguments.judge and not (arguments.judge / "cases.json").exists():
        parser.error(f"{arguments.judge} has no cases.json")
    if not arguments.judge and not can_trace():
        parser.error("playing needs root and a kernel with BTF")
    try:
        window_ns = arguments.window and parse_duration(arguments.window)
    except (StallscopeError, ValueError) as error:
        parser.error(str(error))

    chosen = [scene for scene in scenes if scene.name in (arguments.names or known)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.judge or arguments.keep or Path(temporary)
        if not arguments.judge:
            folder.mkdir(parents=True, exist_ok=True)
            play(chosen, folder, window_ns)
        judgements = judge(chosen, folder)
    for name, judgement in judgements.items():
        _describe(name, judgement)
    print()
    _score("Faults", [name for scene in chosen for name in scene.faults], judgements)
    _score("Twins and idle cases", [name for scene in chosen for name in scene.healthy], judgements)
    sys.exit(any(judgement.mistakes for judgement in judgements.values()))
