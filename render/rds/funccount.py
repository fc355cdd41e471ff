"""The text that Oracle's `rds_tx_funccount` prints, for the parsers that people have."""

from stallscope.analysis.rds.result import Blocks
from stallscope.common import times
from stallscope.common.text import plain
from stallscope.render.page import Page
from stallscope.schemas.tables.rds import STAGES

_BANNER = "rate of calls for sendmsg, send_xmit, ib_xmit and send_cqe_handler. ctrl+c to stop"
_LABELS = dict(zip(STAGES, ("01send_msg", "02send_xmits", "03ib_xmits", "04send_cqe_handler"), strict=True))


def write(page: Page, result: Blocks) -> None:
    def stamp(ns: int) -> str:
        moment = times.to_datetime(ns, result.zone)
        return f"{moment:%Y %b} {moment.day:2} {moment:%H:%M:%S}"

    if result.start is not None:
        page.stream.write(f"{stamp(result.start)}: {_BANNER}\n")
    for block in result.blocks:
        page.stream.write(f"--- {stamp(block.end)} ---\n")
        rows = sorted((count, *lane, _LABELS[stage]) for (*lane, stage), count in block.counts.items())
        for count, local, peer, tos, label in rows:
            page.stream.write(plain(f"[<{local},{peer},{tos}> {label}] {count}") + "\n")
