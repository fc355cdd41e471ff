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


def is_own(same_process: bool, same_name: bool, related: bool, selected: bool) -> bool:
    """A task is its victim's own if it is in the victim's process. So is one that has the victim's name, if
    both were forked from one program, or the thread filters select it as well. Any other task is a neighbour.

    The condition `own` in sql/parts.sql applies this to stored thieves.
    """
    return same_process or (same_name and (related or selected))


def relation(kind: str, own: bool) -> str:
    return RELATION_OF.get(kind) or ("own" if own else "neighbour")
