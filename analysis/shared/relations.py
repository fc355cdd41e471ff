"""What a thief is to its victim."""

# Every kind of thief but a task has one relation.
RELATION_OF = {
    "throttled": "quota",
    "irq": "interrupt",
    "softirq": "interrupt",
    "wakeup": "wakeup",
    "other": "other",
    "unknown": "unknown",
}


def is_own(same_process: bool, same_name: bool, selected: bool) -> bool:
    """A task is its victim's own if it is in the victim's process. Forked workers are own too: those that
    have the victim's name, and that the thread filters select as well. Any other task is a neighbour.

    The condition `own` in sql/parts.sql applies this to stored thieves.
    """
    return same_process or (same_name and selected)


def relation(kind: str, own: bool) -> str:
    return RELATION_OF.get(kind) or ("own" if own else "neighbour")
