"""What must be said of the test programs, wherever they ran."""

from stallscope.analysis.shared import victims
from stallscope.analysis.shared.scope import resolve
from stallscope.analysis.shared.selection import Selection
from stallscope.analysis.why import records, stalls
from tests.analysis.reports import answer

JAVA = ("java", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-Xmx32m")


def verdict(store, **selection):
    (found,) = answer("why", store, Selection(**selection))["verdict"]
    print(found["text"], found["user_frames"], found["culprit_frames"], sep="\n    ")
    return found


def recorded(store, **selection):
    """The same fields of the worst record, in a fraction of the time."""
    scope = victims.with_threads_found(resolve(store, Selection(**selection)))
    worst, *_ = records.by_culprit(records.load(scope))
    row = stalls.record_row(scope, worst.worst)
    print(row["verdict"], row["user_frames"], row["culprit_frames"], sep="\n    ")
    return row | {"text": row["verdict"]}


def check_shop(said, holder, doing="sleeping on a timer"):
    assert (said["relation"], said["culprit_tid"]) == ("lock", holder)
    waited, held = said["user_frames"], said["culprit_frames"]
    assert waited[waited.index("checkout") + 1] == "customer" and "[truncated]" not in waited
    assert held[held.index("refresh_cache") + 1] == "main" and held[-1] == "_start"
    assert f"which was {doing} in `refresh_cache`" in said["text"]


def check_ledger(said, holder):
    assert (said["evidence"], said["culprit_tid"]) == ("stack", holder)
    assert "in `bank::Ledger::balance` on a lock" in said["text"]
    assert any(frame.startswith("bank::Ledger<long>::balance(std::") for frame in said["user_frames"])
    assert "bank::Ledger<long>::reconcile(std::promise<void>&, int)" in said["culprit_frames"]


# A thread of Till.java, the function in which it waits, and the same of the holder.
TILL = {
    "cashier": ("Till.checkout", "lock", "refresher", "Till.refreshCache"),
    "auditor": ("Till.audit", "lock", "bookkeeper", "Till.closeBooks"),
    "payer": ("Till.transfer", "deadlock", "refunder", "Till.transfer"),
}


def check_till(said, thread):
    waited_in, relation, holder, held_in = TILL[thread]
    assert (said["relation"], said["name"]) == (relation, holder)
    assert f"`{waited_in}` on a lock" in said["text"] and said["text"].endswith(f"in `{held_in}`.")
    assert "java.lang.Thread.run" in said["user_frames"] and "java.lang.Thread.run" in said["culprit_frames"]
