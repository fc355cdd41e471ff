import errno
import stat
from contextlib import closing, contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stallscope.collector.delivery import spool as spool_module
from stallscope.collector.delivery.directory import Directory
from stallscope.collector.delivery.files import FileSink
from stallscope.collector.delivery.losses import losses_with
from stallscope.collector.delivery.spool import BLOCK_BYTES, Spool
from stallscope.collector.live.privileges import write_through_keeper
from stallscope.collector.privileged.operations import confined
from stallscope.common.errors import StallscopeError
from stallscope.schemas.columns import Tier
from tests.aggregator.batches import detail, summary
from tests.disks import fill

SUMMARY, DETAIL = Tier.SUMMARY, Tier.DETAIL


def drain(spool, tier):
    payloads = []
    while oldest := spool.begin_sending(tier):
        spool.settle(oldest[0], acknowledged=True)
        payloads.append(oldest[1])
    return payloads


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_batch_stays_until_acknowledged_and_survives_a_restart(tmp_path):
    with closing(Spool(tmp_path / "spool", 2**20)) as spool:
        for payload in (b"1", b"2", b"3"):
            spool.put(SUMMARY, payload)
        spool.settle(spool.begin_sending(SUMMARY)[0], acknowledged=True)
        spool.settle(spool.begin_sending(SUMMARY)[0], acknowledged=False)
        assert spool.begin_sending(SUMMARY)[1] == b"2"
    assert {mode(path) for path in (tmp_path / "spool").iterdir()} == {0o600}
    assert mode(tmp_path / "spool") == 0o700
    (tmp_path / "spool/0000000000000003-summary.batch.partial").write_bytes(b"torn")
    (tmp_path / "spool/notes").write_text("someone else's")
    with closing(Spool(tmp_path / "spool", 2**20)) as spool:
        spool.put(SUMMARY, b"4")
        assert drain(spool, SUMMARY) == [b"2", b"3", b"4"]
    assert {path.name for path in (tmp_path / "spool").iterdir()} == {"losses", "notes"}


def test_a_spool_has_one_owner(tmp_path):
    with closing(Spool(tmp_path, 2**20)), pytest.raises(StallscopeError, match="Another collector"):
        Spool(tmp_path, 2**20)
    Spool(tmp_path, 2**20).close()


def test_a_full_spool_drops_detail_first_and_oldest_first(tmp_path):
    with closing(Spool(tmp_path, 3 * BLOCK_BYTES)) as spool:
        for tier, payload in [(SUMMARY, b"s1"), (DETAIL, b"d1"), (DETAIL, b"d2"), (DETAIL, b"d3")]:
            spool.put(tier, payload)
        spool.put(SUMMARY, b"s2")
        assert spool.take_losses() == {"spool_detail": 2}
        entry, payload = spool.begin_sending(DETAIL)
        spool.settle(entry, acknowledged=False)
        assert payload == b"d3"
        for tier, payload in [(SUMMARY, b"s3"), (DETAIL, b"d4"), (SUMMARY, b"s4")]:
            spool.put(tier, payload)
        assert spool.take_losses() == {"spool_detail": 2, "spool_summary": 1}
        assert (drain(spool, SUMMARY), drain(spool, DETAIL)) == ([b"s2", b"s3", b"s4"], [])


def test_a_batch_larger_than_the_spool_costs_no_other(tmp_path):
    with closing(Spool(tmp_path, BLOCK_BYTES)) as spool:
        spool.put(SUMMARY, b"small")
        spool.put(SUMMARY, bytes(BLOCK_BYTES + 1))
        assert (drain(spool, SUMMARY), spool.take_losses()) == ([b"small"], {"spool_summary": 1})


def test_losses_are_kept_until_a_summary_has_them(tmp_path):
    with closing(Spool(tmp_path, BLOCK_BYTES)) as spool:
        spool.put(DETAIL, b"1")
        spool.put(DETAIL, b"2")
        assert spool.take_losses() == {"spool_detail": 1}
        assert not spool.take_losses()
    with closing(Spool(tmp_path, 2**20)) as spool:
        assert spool.take_losses() == {"spool_detail": 1}
        spool.put(SUMMARY, b"reports it")
    with closing(Spool(tmp_path, 2**20)) as spool:
        assert not spool.take_losses()


@settings(max_examples=30, deadline=None)
@given(st.lists(st.sampled_from(["summary", "summary", "detail", "send", "restart"]), max_size=40))
def test_every_batch_is_sent_or_counted_though_the_counts_travel_in_batches(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("spool")
    spool, sent = Spool(path, 3 * BLOCK_BYTES), {tier: [] for tier in Tier}
    for step in [*steps, "send"]:
        if step == "summary":
            spool.put(SUMMARY, summary(0, losses=spool.take_losses()).payload)
        elif step == "detail":
            spool.put(DETAIL, b"detail")
        elif step == "send":
            sent = {tier: sent[tier] + drain(spool, tier) for tier in Tier}
        else:
            spool.close()
            spool = Spool(path, 3 * BLOCK_BYTES)
        assert len(list(path.glob("*.batch"))) <= 3
    # For each summary sent, this counts the summary itself and the losses that it reports.
    counted = sum((losses_with(SUMMARY, payload) for payload in sent[SUMMARY]), spool.take_losses())
    spool.close()
    assert counted["spool_summary"] == steps.count("summary")
    assert counted["spool_detail"] + len(sent[DETAIL]) == steps.count("detail")


def test_a_file_deleted_from_the_spool_is_counted(tmp_path):
    with closing(Spool(tmp_path, 2**20)) as spool:
        spool.put(DETAIL, b"1")
        spool.put(DETAIL, b"2")
        min(tmp_path.glob("*.batch")).unlink()
        assert (drain(spool, DETAIL), spool.take_losses()) == ([b"2"], {"spool_detail": 1})


@pytest.mark.parametrize("number", [errno.EMFILE, errno.EACCES])
def test_a_file_that_cannot_be_read_for_now_is_kept(tmp_path, number):
    with closing(Spool(tmp_path, 2**20)) as spool:
        spool.put(DETAIL, b"1")
        with mock.patch("os.open", side_effect=OSError(number, "not now")), suppress(OSError):
            spool.begin_sending(DETAIL)
    with closing(Spool(tmp_path, 2**20)) as spool:
        assert (drain(spool, DETAIL), spool.take_losses()) == ([b"1"], {})


def test_on_a_full_disk_batches_pass_through_memory(disk):
    fill(disk)
    with closing(Spool(disk / "spool", 2**30)) as spool:
        spool.put(SUMMARY, b"1")
        assert (drain(spool, SUMMARY), spool.take_losses()) == ([b"1"], {})


def test_a_full_disk_drops_detail_first_and_remembers_it(disk, monkeypatch):
    monkeypatch.setattr(spool_module, "MEMORY_BYTES", BLOCK_BYTES)
    with closing(Spool(disk / "spool", 2**30)) as spool:
        spool.put(SUMMARY, b"s1")
        spool.put(DETAIL, b"d1")
        fill(disk)
        spool.put(SUMMARY, b"in memory, and lost at the end")
        spool.put(SUMMARY, b"s3")
    with closing(Spool(disk / "spool", 2**30)) as spool:
        assert spool.take_losses() == {"spool_detail": 1, "spool_summary": 1}
        assert (drain(spool, SUMMARY), drain(spool, DETAIL)) == ([b"s1", b"s3"], [])


@contextmanager
def file_sink(path):
    """With the keeper's own way of writing."""
    keeper = SimpleNamespace(kept={})
    keeper.call = lambda operation, *arguments: confined.write(keeper, *arguments)
    sink = FileSink(path, partial(write_through_keeper, keeper))
    with closing(Directory(path, "--output")) as directory:
        keeper.kept["output"] = directory.descriptor
        yield sink


def test_files_are_private_whole_and_one_a_batch(tmp_path):
    batches = [summary(0), detail(0), summary(1), summary(0, run=2)]
    with file_sink(tmp_path / "out") as sink:
        for batch in batches:
            sink.put(batch)
    files = list((tmp_path / "out").iterdir())
    assert sorted(path.read_bytes() for path in files) == sorted(batch.payload for batch in batches)
    assert {(path.suffix, mode(path)) for path in files} == {(".batch", 0o600)}


def test_files_that_the_disk_refuses_are_counted(disk):
    with file_sink(disk / "out") as sink:
        fill(disk)
        sink.put(detail(0))
        sink.put(summary(0, losses=sink.take_losses()))
        assert sink.take_losses() == {"spool_detail": 1, "spool_summary": 1}
    assert not list((disk / "out").iterdir())


@pytest.mark.parametrize("make", [lambda path: FileSink(path, print), lambda path: Spool(path, 2**20)])
def test_an_unusable_directory_is_explained(tmp_path, make):
    (tmp_path / "file").touch()
    with pytest.raises(StallscopeError, match="writable directory"):
        make(tmp_path / "file" / "below")
