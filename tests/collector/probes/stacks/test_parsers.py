import struct
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.privileged.operations import symbols
from stallscope.collector.probes.stacks.probe import rule_constants
from stallscope.collector.probes.stacks.reasons import wait_reason
from stallscope.common.errors import UsageError
from stallscope.schemas.stack_rules import Rules, known_syscalls

WORDS = ["default", "all", "blocked", "sleep", "submit", "fsync", "futex:sleep", "read:", "rate=7", "rate="]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=6), max_size=4).map(",".join))
def test_rules_are_refused_with_a_fix_or_survive_being_stored(text):
    try:
        rules = Rules.parse(text)
    except UsageError as error:
        assert error.fix
    else:
        assert Rules.parse(str(rules)) == rules


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("io_sumbit", "io_submit"),
        ("__x64_sys_fsync", "Did you mean fsync?"),
        ("blokced", "blocked"),
        ("fsync:asleep", "sleep"),
        ("rate=0", "from 1"),
        ("none", "--probes"),
        (",".join(sorted(known_syscalls())[:16]), "fewer"),
    ],
)
def test_bad_rules_get_the_fix(text, said):
    with pytest.raises(UsageError) as refusal:
        Rules.parse(text)
    assert said in refusal.value.fix


@pytest.mark.parametrize(("machine", "numbers"), [("x86_64", {2, 74, 209}), ("aarch64", {82, 2})])
def test_system_calls_are_numbered_for_the_machine(machine, numbers):
    constants = rule_constants(Rules.parse("submit,fsync,open"), machine)  # arm64 has no open
    assert {rule >> 8 for name, rule in constants.items() if "RULE" in name and rule} == numbers


def test_the_kernels_text_becomes_frames_with_no_address():
    printed = b"a.cold+0x1f/0x80\nb+0x2/0x10 [dm_mod]\n0xffffffffc0001000\n=0\nnever_closed+0x1/0x2\n"
    assert list(symbols.parse(printed)) == [([0], ["a.cold+0x1f", "b+0x2 [dm_mod]", "[unknown]"])]


@given(st.binary(max_size=40))
def test_no_frame_holds_the_separator(noise):
    parsed = list(symbols.parse(noise + b"+0x1/0x2 [m;]\n=1\n"))
    assert parsed and not any(";" in frame for _, frames in parsed for frame in frames)


def test_frames_of_a_module_that_may_have_been_replaced_are_not_named(monkeypatch):
    requests = []
    request = SimpleNamespace(update=lambda key, value: requests.append(struct.unpack("=II", value)))
    keeper = SimpleNamespace(maps={"stack_request": request}, links={("stacks", "iterator:bpf_map"): 3})
    monkeypatch.setattr(symbols.bpf, "iterate", lambda link: b"a+0x1/0x2\nb+0x1/0x2 [other]\n=1\n")
    assert symbols.stacks(keeper, [7]) == [["a+0x1", "[unknown]"]]
    assert requests == [(7, 1)]


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        ("schedule_timeout io_schedule_timeout __iomap_dio_rw ext4_file_write_iter", "block I/O"),
        ("rwsem_down_write_slowpath down_write ext4_file_write_iter aio_write", "inode lock"),
        ("rwsem_down_read_slowpath down_read_killable lock_mm_and_find_vma", "mmap lock"),
        ("__mutex_lock some_driver ext4_file_write_iter", "lock in some_driver"),
        ("jbd2_log_wait_commit ext4_sync_file", "journal"),
        ("io_schedule blk_mq_get_tag shrink_node try_to_free_pages filemap_fault", "memory reclaim"),
        ("io_schedule folio_wait_bit_common folio_wait_writeback", "page writeback"),
        ("io_schedule folio_wait_bit_common filemap_fault", "page read"),
        ("io_schedule migration_entry_wait do_swap_page", "memory compaction"),
        ("schedule_timeout rds_sendmsg __sys_sendmsg", "RDS"),
        ("worker_thread kthread ret_from_fork", "idle kernel thread"),
        ("schedule_timeout my_work process_one_work worker_thread kthread", "in my_work"),
        ("", "in [unknown]"),
    ],
)
def test_wait_reasons(frames, reason):
    assert wait_reason(["__schedule", "schedule", *frames.split()]) == reason
