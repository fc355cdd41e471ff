"""Java's frames, and the owners of its monitors, from a HotSpot JVM that is still running."""

from __future__ import annotations

import struct
import time
from collections.abc import Iterator

from stallscope.collector.unwinder.binaries import Frame
from stallscope.collector.unwinder.stack import Cursor, Stack
from stallscope.collector.unwinder.vm_structs import VmStructs

_INTERPRETED, _COMPILED, _INLINED, _STUB = (
    "[java] interpreted",
    "[java] compiled",
    "[java] (inlined)",
    "[stub]",
)
_CALL_STUB = "call_stub", _STUB  # where native code called Java
_METHODS = ("nmethod", "native nmethod")
# An interpreted frame's words below its frame pointer.
_CALLERS_SP, _METHOD = -8, -24
_FREE_SEGMENT = 0xFF
_MOST_THREADS, _MOST_INLINED, _MOST_HOPS, _MOST_HEAPS = 1 << 15, 32, 4096, 8


class HotSpot:
    def __init__(self, vm: VmStructs) -> None:
        self._vm, self._version = vm, vm.get(0, "Abstract_VM_Version._vm_major_version")
        self._low, self._high = vm.get(0, "CodeCache._low_bound"), vm.get(0, "CodeCache._high_bound")
        self._names: dict[int, str] = {}
        self._code: dict[tuple[int, bool], tuple[list[Frame], int]] = {}
        self._stacks: dict[int, range] = {}  # by thread
        self._kept_until = 0.0

    def read_through(self, memory: int) -> None:
        self._vm.memory = memory
        if time.monotonic() > self._kept_until:  # a class, its code or a thread may be replaced
            self._names, self._code, self._stacks, self._kept_until = {}, {}, {}, time.monotonic() + 1

    def step(self, cursor: Cursor, stack: Stack) -> tuple[list[Frame], Cursor | None] | None:
        """The frames at the cursor, and their caller's. None if that is not its code."""
        try:
            return self._step(cursor, stack) if self._low <= cursor.pc < self._high else None
        except (OSError, LookupError, struct.error):
            return None

    def _step(self, cursor: Cursor, stack: Stack) -> tuple[list[Frame], Cursor | None]:
        if (key := (cursor.pc, cursor.is_return)) not in self._code:
            self._code[key] = self._read_code(cursor)
        frames, frame_bytes = self._code[key]
        if not frames:
            caller = cursor.caller(*(stack.word(cursor.fp + offset) for offset in (8, _CALLERS_SP, 0)))
            return [(self._method(stack.word(cursor.fp + _METHOD)), _INTERPRETED)], caller
        if frames == [_CALL_STUB]:
            return frames, stack.by_frame_pointer(cursor)
        top = cursor.sp + frame_bytes
        callers = [cursor.caller(stack.word(top - 8), top, stack.word(top - 16))]
        if not cursor.is_return or top <= cursor.sp:
            # A sample can land where a frame is half made, or in a stub that has none.
            callers += [cursor.caller(stack.word(cursor.sp), cursor.sp + 8, cursor.fp)]
            callers += [stack.by_frame_pointer(cursor)]
        return frames, next((each for each in callers if each and self._low <= each.pc < self._high), None)

    def _read_code(self, cursor: Cursor) -> tuple[list[Frame], int]:
        """Its frames, which the interpreter has none of, and the bytes that they take."""
        vm, blob = self._vm, self._blob_at(cursor.pc)
        name, frame_bytes = vm.text(vm.get(blob, "CodeBlob._name")), 8 * vm.get(blob, "CodeBlob._frame_size")
        if cursor.pc == vm.get(0, "StubRoutines._call_stub_return_address"):
            return [_CALL_STUB], 0
        if name in _METHODS:
            return self._compiled(blob, cursor), frame_bytes
        return [] if name == "Interpreter" else [(name, _STUB)], frame_bytes

    def _blob_at(self, pc: int) -> int:
        """For each segment of a heap, a byte says how far back to look for the start of its block."""
        vm = self._vm
        heaps = vm.get(0, "CodeCache._heaps")
        for index in range(
            min(_MOST_HEAPS, vm.get(heaps, "GrowableArrayBase._len", "GenericGrowableArray._len"))
        ):
            heap = vm.word(vm.get(heaps, "GrowableArray<int>._data") + 8 * index)
            memory = heap + vm.offset("CodeHeap._memory")
            if (low := vm.get(memory, "VirtualSpace._low")) <= pc < vm.get(memory, "VirtualSpace._high"):
                shift = vm.get(heap, "CodeHeap._log2_segment_size") % 64
                segments = vm.get(heap + vm.offset("CodeHeap._segmap"), "VirtualSpace._low")
                segment = pc - low >> shift
                for _ in range(_MOST_HOPS):
                    if not (back := vm.read(segments + segment, 1)[0]):
                        return low + (segment << shift) + vm.sizes["HeapBlock"]
                    if back == _FREE_SEGMENT:
                        break
                    segment -= back
        raise LookupError

    def _method(self, method: int) -> str:
        if method not in self._names:
            self._names[method] = self._read_name(method)
        return self._names[method]

    def _read_name(self, method: int) -> str:
        vm = self._vm
        constant = vm.get(method, "Method._constMethod")
        pool = vm.get(constant, "ConstMethod._constants")
        name = vm.word(pool + vm.sizes["ConstantPool"] + 8 * vm.get(constant, "ConstMethod._name_index"))
        holder = vm.get(vm.get(pool, "ConstantPool._pool_holder"), "Klass._name")
        # A lambda's class ends in its address, which differs from run to run.
        return f"{self._symbol(holder).partition('+0x')[0].replace('/', '.')}.{self._symbol(name)}"

    def _symbol(self, symbol: int) -> str:
        vm = self._vm
        text = vm.read(symbol + vm.offset("Symbol._body"), vm.get(symbol, "Symbol._length"))
        return text.decode(errors="backslashreplace")

    def _compiled(self, blob: int, cursor: Cursor) -> list[Frame]:
        outermost = self._vm.get(blob, "CompiledMethod._method", "nmethod._method")
        try:
            *inlined, last = self._scopes(blob, cursor)
        except (OSError, LookupError, ValueError):
            inlined, last = [], outermost
        frames = [(self._method(method), _INLINED) for method in inlined if last == outermost]
        return [*frames, (self._method(outermost), _COMPILED)]

    def _scopes(self, blob: int, cursor: Cursor) -> Iterator[int]:
        """The methods at a call, innermost first. Between calls, those at the next."""
        vm = self._vm
        if vm.has("nmethod._immutable_data"):
            data, code = vm.get(blob, "nmethod._immutable_data"), blob + vm.get(blob, "CodeBlob._code_offset")
            first, last = (vm.get(blob, f"nmethod._scopes_{part}_offset") for part in ("pcs", "data"))
            scopes = data + last
            metadata = vm.get(blob, "CodeBlob._mutable_data") + vm.get(blob, "CodeBlob._relocation_size")
        else:
            data, code = blob, vm.get(blob, "CodeBlob._code_begin")
            first, last = (vm.get(blob, f"nmethod._{part}_offset") for part in ("scopes_pcs", "dependencies"))
            scopes = vm.get(blob, "CompiledMethod._scopes_data_begin")
            metadata = blob + vm.get(blob, "nmethod._metadata_offset")
        calls = struct.iter_unpack(f"=ii{vm.sizes['PcDesc'] % 64 - 8}x", vm.read(data + first, last - first))
        offset, scope = next((call for call in calls if call[0] >= cursor.pc - code), (0, 0))
        if cursor.is_return and offset != cursor.pc - code:
            return
        for _ in range(_MOST_INLINED):
            if not scope:
                return
            numbers = _numbers(vm.read(scopes + scope, 10), skips_zero=self._version >= 20)
            scope, index = next(numbers, 0), next(numbers, 0)
            yield vm.word(metadata + 8 * (index - 1))

    def monitor_owner(self, sp: int) -> int:
        """Of the monitor that the thread with this stack waits to enter. As the JVM sees its id, or 0."""
        try:
            return self._monitor_owner(sp)
        except (OSError, LookupError):
            return 0

    def _monitor_owner(self, sp: int) -> int:
        vm = self._vm
        listed = vm.get(0, "ThreadsSMRSupport._java_thread_list")
        count = min(_MOST_THREADS, vm.get(listed, "ThreadsList._length"))
        threads = memoryview(vm.read(vm.get(listed, "ThreadsList._threads"), 8 * count)).cast("Q").tolist()
        waiter = self._with_stack(threads, sp)
        monitor = vm.get(waiter, "JavaThread._current_pending_monitor", "Thread._current_pending_monitor")
        owner = vm.get(monitor, "ObjectMonitor._owner")
        if owner not in threads:
            owner = self._with_stack(threads, owner) or self._by_other_means(threads, monitor, owner)
        system_thread = vm.get(owner, "JavaThread._osthread", "Thread._osthread")
        return vm.get(system_thread, "OSThread._thread_id")

    def _with_stack(self, threads: list[int], address: int) -> int:
        """A lock that was taken with no contention is owned by a place in its thread's stack."""
        for thread in threads:
            if thread not in self._stacks:
                base = self._vm.get(thread, "JavaThread._stack_base", "Thread._stack_base")
                size = self._vm.get(thread, "JavaThread._stack_size", "Thread._stack_size")
                self._stacks[thread] = range(base - min(size, 2**32 - 1), base)
            if address in self._stacks[thread]:
                return thread
        return 0

    def _by_other_means(self, threads: list[int], monitor: int, owner: int) -> int:
        """Later JVMs give a thread's Java id, or leave it to each thread's list of the objects it locked."""
        vm = self._vm
        locked = vm.word(vm.get(monitor, "ObjectMonitor._object"))
        for thread in threads if owner else ():
            if (
                vm.has("JavaThread._monitor_owner_id")
                and vm.get(thread, "JavaThread._monitor_owner_id") == owner
            ):
                return thread
            locks = thread + vm.offset("JavaThread._lock_stack")
            first = locks + vm.offset("LockStack._base[0]")
            if locked in memoryview(
                vm.read(first, (thread + vm.get(locks, "LockStack._top") - first) & 0xF8)
            ).cast("Q"):
                return thread
        return 0


def _numbers(coded: bytes, skips_zero: bool) -> Iterator[int]:
    """Pack200's UNSIGNED5: six bits a byte, and a byte below 192 is a number's last."""
    number = shift = 0
    for byte in coded:
        number, shift = number + (byte - skips_zero << shift), shift + 6
        if byte < 192 or shift == 30:
            yield number
            number = shift = 0
