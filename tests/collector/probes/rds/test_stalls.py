from stallscope.collector.core.slices import Window
from stallscope.collector.probes.rds.stalls import SendStalls
from stallscope.schemas.rows import Rows
from stallscope.schemas.tables.rds import RDS_WINDOWS
from tests.store.support import SECOND


def test_what_counts_as_an_rds_send_stall():
    stalls = SendStalls()

    def window(end_s, **peers):
        records = [
            {"time": 0, "local": "a", "peer": peer, "send_msg": 0, **row} for peer, row in peers.items()
        ]
        stalls.note(Rows.from_records(RDS_WINDOWS, records), Window(0, end_s * SECOND, 0))
        return [(stall.start // SECOND, stall.name, stall.peers) for stall in stalls.take(3 * SECOND)]

    blocked = {"blocked_senders": 1}
    assert window(10, b=blocked, c={**blocked, "send_msg": 9}, d={"stuck_ns": SECOND}, e={}) == []
    assert window(20, b=blocked, c={**blocked, "send_msg": 9}) == [(10, "<a,b,0>", ("b",))]
    assert window(30, b=blocked, d={"stuck_ns": 4 * SECOND}) == [(26, "<a,d,0>", ("d", "b"))]
    assert stalls.take(SECOND) == []
