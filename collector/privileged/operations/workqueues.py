"""Puts questions to the workqueue probe's iterator: a site's names, or whether an item is still queued."""

from __future__ import annotations

import struct

from .. import bpf
from ..keeper import Keeper

QUESTIONS = 512  # that the probe's map holds
_SITES = 1 << 16


def ask(keeper: Keeper, questions: list[list[int]]) -> bytes:
    """Each question is a work item's address, or 0, and a site. Each answer ends with a NUL."""
    if len(questions) > QUESTIONS or not all(0 <= w < 2**64 and 0 <= site < _SITES for w, site in questions):
        raise ValueError("too many questions, or one out of range")
    for number, question in enumerate(questions):
        keeper.maps["wq_questions"].update(struct.pack("=I", number), struct.pack("=QQ", *question))
    answers = b""
    # A pass answers one for each thread, and a pid namespace may hold only a few.
    while (answered := answers.count(b"\0")) < len(questions):
        keeper.maps["wq_unanswered"].update(bytes(4), struct.pack("=II", answered, len(questions)))
        if not (more := bpf.iterate(keeper.links["workqueues", "iterator:task"])):
            raise ValueError("the probe gave no answer")
        answers += more
    return answers


OPERATIONS = {"ask": ask}
