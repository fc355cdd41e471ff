import os
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.collector.live.user_stacks import without_folders
from stallscope.collector.privileged.inspection import records
from stallscope.collector.privileged.inspection.copies import Copies
from stallscope.collector.privileged.inspection.processes import parse_maps
from stallscope.collector.privileged.inspection.records import PAGE_BYTES, RED_ZONE, Copy, Heading
from stallscope.collector.unwinder import perf_map
from stallscope.collector.unwinder.demangling import demangled
from stallscope.collector.unwinder.perf_map import PerfMap
from stallscope.collector.unwinder.stack import Cursor, Stack
from stallscope.schemas.user_frames import Meaning, UserStack, bare_name

names = st.text(st.characters(codec="utf-8", categories=["L", "N", "P", "S"]), min_size=1, max_size=20)
entries = st.lists(st.tuples(st.integers(0, 1 << 18), st.integers(1, 1 << 17), names), max_size=12)
BLANK = Heading._make([0] * len(Heading._fields))


def named_by(lines, address):
    return next((name for start, size, name in reversed(lines) if start <= address < start + size), "")


@given(
    entries,
    entries,
    st.sampled_from(["{:x} {:x} {}\n", "0x{:016x} 0x{:016x} {}\r\n"]),
    st.booleans(),
    st.data(),
)
def test_a_perf_map_gives_the_last_name_of_an_address_as_it_grows_or_is_rewritten(
    first, later, form, anew, data
):
    with open(os.memfd_create("map"), "r+b", buffering=0) as file:
        parsed = PerfMap()
        file.write("".join(form.format(*line) for line in first).encode())
        parsed.update(file.fileno())
        if anew:
            file.truncate(file.seek(0))
            file.write(b"not a line of it\n")
        file.write("".join(form.format(*line) for line in later).encode() + b"0 ffffff half a li")
        parsed.update(file.fileno())
        lines = later if anew else first + later
        edges = [0, *(start + step for start, size, _ in first + later for step in (-1, 0, size - 1, size))]
        address = data.draw(st.sampled_from(edges))
        assert parsed.name(file.fileno(), address) == named_by(lines, address)


@given(st.binary(max_size=200) | st.from_regex(rb"([0-9a-fx]{0,18} ){0,3}.{0,4}\n", fullmatch=True))
def test_any_bytes_as_a_perf_map_name_only_what_they_hold(content):
    with open(os.memfd_create("map"), "r+b", buffering=0) as file:
        file.write(content)
        (parsed := PerfMap()).update(file.fileno())
        assert parsed.name(file.fileno(), 1) in content.decode(errors="backslashreplace")


def test_of_a_perf_map_past_the_limit_the_end_is_read(monkeypatch):
    monkeypatch.setattr(perf_map, "MOST_BYTES", 100)
    with open(os.memfd_create("map"), "r+b", buffering=0) as file:
        file.write(b"".join(b"%x 1 name%d\n" % (number, number) for number in range(4096, 4196)))
        (parsed := PerfMap()).update(file.fileno())
        assert [parsed.name(file.fileno(), address) for address in (4096, 4195)] == ["", "name4195"]


paths = st.binary(max_size=12).map(lambda name: b"/" + name.replace(b"\n", b"\\012"))


@given(st.lists(st.tuples(st.sampled_from([b"r-xp", b"r--p", b"rwxs"]), paths, st.booleans()), max_size=6))
def test_the_code_in_a_processs_maps_is_found_whatever_its_files_are_called(mapped):
    lines = [
        b"%x-%x %s 00002000 fe:01 %d    %s%s\n"
        % (at << 12, at + 1 << 12, rights, at, path, b" (deleted)" * gone)
        for at, (rights, path, gone) in enumerate(mapped, 1)
    ]
    text = b"".join(
        [*lines, b"a0000-b0000 rwxp 00000000 00:00 0 \n", b"f0000-f8000 rw-p 00000000 00:00 0    [stack]\n"]
    )
    assert parse_maps(text, 0xF7000) == [
        (at << 12, at + 1 << 12, 0x2000, b"fe:01 %d" % at, path)
        for at, (rights, path, _) in enumerate(mapped, 1)
        if b"x" in rights
    ]
    assert parse_maps(text, 0x100000) is None and parse_maps(b"", 0) is None


@given(st.integers(1 << 20, 1 << 21), st.integers(0, 5 * PAGE_BYTES), st.sets(st.integers(0, 5)))
def test_a_copy_has_each_word_at_its_address_and_zeros_for_a_page_that_was_absent(pointer, depth, absent):
    registers = struct.pack("=Q", pointer := pointer & ~7) * records.REGISTER_WORDS
    first = (pointer - RED_ZONE) // PAGE_BYTES
    numbers = [
        page for page in range(first, (pointer + depth) // PAGE_BYTES + 1) if page - first not in absent
    ]
    pages = [
        (page * PAGE_BYTES, struct.pack("=512Q", *range(page * PAGE_BYTES, (page + 1) * PAGE_BYTES, 8)))
        for page in numbers
    ]
    copy = records.joined(BLANK._replace(depth=depth), registers, pages)
    stack = Stack(copy.address, copy.memory)
    assert Cursor.saved(copy.registers).sp == pointer
    for address in range(pointer - RED_ZONE, pointer + depth, 8 * 31):
        assert stack.word(address) == (address if address // PAGE_BYTES in numbers else 0)


def test_when_copies_make_room_each_threads_latest_stays():
    copies = Copies()
    copies.most_bytes = 100_000
    for tid in (1, *[2] * 100):
        copies.add(Copy(BLANK._replace(tid=tid), b"", 0, bytes(4000)))
    assert copies.get(1) and copies.get(101) and not copies.get(2)
    assert len(copies.listed()) // records.LISTED.size * 4000 < copies.most_bytes


@pytest.mark.parametrize(
    ("symbol", "name", "bare"),
    [
        (b"pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait", "pthread_cond_wait"),
        (b"flush.constprop.0.isra.0", "flush", "flush"),
        (b"_ZNK4bank6LedgerIlE5totalEv.cold", "bank::Ledger<long>::total() const", "bank::Ledger::total"),
        (b"_Z4swapIiEvRT_S1_", "void swap<int>(int&, int&)", "swap"),
        (b"_ZN12_GLOBAL__N_13runEv", "(anonymous namespace)::run()", "run"),
        (b"_ZN3JobclEv", "Job::operator()()", "Job::operator()"),
        (b"_ZN4shop4Cart3pay17h0123456789abcdefE", "shop::Cart::pay", "shop::Cart::pay"),
        (b"_ZN4shop3run28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", *["shop::run::{{closure}}"] * 2),
        (
            b"_RNvMNtCs75vJTIYSa2J_4shop4cartINtB2_4CartRShE3pay",
            "shop::cart::Cart::pay",
            "shop::cart::Cart::pay",
        ),
        (b"_RNvB_4loop", "_RNvB_4loop", "_RNvB_4loop"),
        (b"main.(*Server).Serve", "main.(*Server).Serve", "main.(*Server).Serve"),
        (b"_Zbroken\xff", "_Zbroken\\xff", "_Zbroken\\xff"),
    ],
)
def test_names(symbol, name, bare):
    assert (demangled(symbol), bare_name(demangled(symbol))) == (name, bare)


@given(st.from_regex(r"_[RZ][NMXYICBEKLTFDRsvtpa_0-4]{0,30}", fullmatch=True))
def test_any_symbol_has_a_name(symbol):
    assert demangled(symbol.encode())


@given(st.lists(st.tuples(*[st.text("a<>():+0x [].", min_size=1, max_size=12)] * 2), min_size=1, max_size=4))
def test_any_frames_come_back_as_they_were_stored(frames):
    stack = UserStack.of(frames)
    assert stack.frames() == frames and stack.shows() is Meaning.NONE
    assert stack.function() in ("", *(bare_name(function) for function, _ in frames))


PARKED = (
    "__futex_wait libc.so.6+0x1",
    "Parker::park(bool) libjvm.so+0x1",
    "java.util.concurrent.locks.ReentrantLock.lock [java]",
)


@pytest.mark.parametrize(
    ("outer", "shows", "function"),
    [
        (["Shop.pay [java]"], Meaning.LOCK, "Shop.pay"),
        (["java.util.concurrent.ThreadPoolExecutor.getTask [java]"], Meaning.WORK, ""),
        (
            ["Shop.pay [java]", "java.util.concurrent.ThreadPoolExecutor.getTask [java]"],
            Meaning.LOCK,
            "Shop.pay",
        ),
    ],
)
def test_only_the_frames_inside_the_programs_own_are_evidence(outer, shows, function):
    stack = UserStack.of(frame.split() for frame in (*PARKED, *outer))
    assert (stack.shows(), stack.function()) == (shows, function)


def test_redacting_leaves_no_folder_in_a_scripts_function():
    assert without_folders(["py::pay:/home/ann/my shop/cart.py", "[perf map]"])[0] == "py::pay:.../cart.py"
    assert without_folders(["net/http/pprof.Index", "shop+0x1"])[0] == "net/http/pprof.Index"
