"""The few commands of the bpf() system call that stallscope uses."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from contextlib import ExitStack, suppress
from functools import cache

_SYSCALL = {"x86_64": 321, "aarch64": 280}
MACHINES = tuple(_SYSCALL)
_MAP_CREATE, _MAP_LOOKUP, _MAP_UPDATE, _MAP_DELETE, _MAP_NEXT_KEY, _PROG_LOAD = range(6)
_OBJ_INFO, _RAW_TRACEPOINT_OPEN, _BTF_FD_BY_ID, _BTF_NEXT_ID = 15, 17, 19, 23
_LINK_CREATE, _ITER_CREATE = 28, 33
_PROG_TYPE_FILTER, _PROG_TYPE_TRACING = 1, 26
_NOT_SUPPORTED = 524  # ENOTSUPP, which has no name or message outside the kernel
_SLEEPABLE = 1 << 4
_ATTACH_TYPES = {"tracepoint": 23, "fentry": 24, "fexit": 25, "iterator": 28}
_PER_CPU_MAP_TYPES = (5, 6, 10)
_PROGRAM_INFO = struct.Struct("=208xQ")  # struct bpf_prog_info, up to recursion_misses
_MAP_INFO = struct.Struct("=I4xIIII16s")  # struct bpf_map_info, up to the name

# Its type, the sizes of its key and value, its most entries, its flags and its name.
MapShape = tuple[int, int, int, int, int, str]

_libc = ctypes.CDLL(None, use_errno=True)
_address = ctypes.addressof


def _buffer(content: bytes | int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(content)


def _call(command: int, layout: str, *values: int | bytes) -> tuple[int, bytes]:
    attributes = _buffer(struct.pack(layout, *values).ljust(127, b"\0"))
    result: int = _libc.syscall(_SYSCALL[os.uname().machine], command, attributes, len(attributes))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result, attributes.raw


def load_program(name: str, kind: str, code: bytes, target_id: int, module_btf: int, sleeps: bool) -> int:
    """Raises OSError, with the verifier's last words as its `filename`."""
    instructions, licence = _buffer(code), _buffer(b"GPL")

    def load(log_level: int, log_size: int, log_address: int) -> int:
        program = (_PROG_TYPE_TRACING, len(code) // 8, _address(instructions), _address(licence))
        attachment = (_SLEEPABLE * sleeps, name.encode()[:15], _ATTACH_TYPES[kind], target_id, module_btf)
        return _call(
            _PROG_LOAD, "=IIQQIIQ4xI16s4xI36xII", *program, log_level, log_size, log_address, *attachment
        )[0]

    try:
        return load(0, 0, 0)
    except OSError:
        log = _buffer(8 << 20)
    try:
        return load(1, len(log), _address(log))
    except OSError as error:
        lines = [
            line
            for line in log.value.decode(errors="replace").splitlines()
            if not line.startswith("processed")
        ]
        raise OSError(error.errno, error.strerror, lines[-1] if lines else "") from None


@cache
def has_atomics() -> bool:
    """False only if the kernel takes an atomic add that fetches for a bad instruction."""
    steps = ((0x7A, 0x0A, -8, 0), (0xB7, 0x01, 0, 0), (0xDB, 0x1A, -8, 1))  # clear a word and r1, then add
    code, licence = _buffer(_assembled(*steps)), _buffer(b"GPL")
    try:
        program = (_PROG_TYPE_FILTER, len(code) // 8, _address(code), _address(licence))
        os.close(_call(_PROG_LOAD, "=IIQQ", *program)[0])
    except OSError as error:
        return error.errno not in (errno.EINVAL, _NOT_SUPPORTED)
    return True


def has_fentry(function_id: int, module: str) -> bool:
    """False only if the kernel has no way to attach an empty program to this function."""
    with ExitStack() as opened:
        try:
            types = module_btf(module) if module else 0
            if module:
                opened.callback(os.close, types)
            opened.callback(
                os.close, program := load_program("trial", "fentry", _assembled(), function_id, types, False)
            )
            os.close(attach("fentry", program))
        except OSError as error:
            return error.errno != _NOT_SUPPORTED
    return True


def _assembled(*steps: tuple[int, int, int, int]) -> bytes:
    """Each is an operation, its registers, an offset and a value. The program then returns 0."""
    return b"".join(struct.pack("=BBhi", *step) for step in (*steps, (0xB7, 0, 0, 0), (0x95, 0, 0, 0)))


def attach(kind: str, program: int, walked_map: int | None = None) -> int:
    if kind == "iterator":
        info = _buffer(struct.pack("=I", walked_map or 0))
        walks = (0, 0) if walked_map is None else (_address(info), 4)
        return _call(_LINK_CREATE, "=III4xQI", program, 0, _ATTACH_TYPES[kind], *walks)[0]
    return _call(_RAW_TRACEPOINT_OPEN, "=QI", 0, program)[0]


def iterate(link: int) -> bytes:
    """Runs an iterator program and returns what it wrote."""
    descriptor = _call(_ITER_CREATE, "=I", link)[0]
    chunks = []
    try:
        while chunk := os.read(descriptor, 1 << 16):
            chunks.append(chunk)
    finally:
        os.close(descriptor)
    return b"".join(chunks)


def recursion_misses(program: int) -> int:
    """How often the kernel skipped it because it was running already. /proc has this too, at more cost."""
    info = _buffer(_PROGRAM_INFO.size)
    _call(_OBJ_INFO, "=IIQ", program, len(info), _address(info))
    return int(_PROGRAM_INFO.unpack(info.raw)[0])


def shape_of(descriptor: int) -> MapShape:
    info = _buffer(_MAP_INFO.size)
    _call(_OBJ_INFO, "=IIQ", descriptor, len(info), _address(info))
    kind, key_size, value_size, most, flags, name = _MAP_INFO.unpack(info.raw)
    return kind, key_size, value_size, most, flags, name.rstrip(b"\0").decode()


def create_map(shape: MapShape) -> int:
    return _call(_MAP_CREATE, "=IIIII8x16s", *shape[:5], shape[5].encode())[0]


def module_btf(module: str) -> int:
    """A descriptor for a loaded module's BTF, which fentry needs beside the function's id."""
    btf_id = 0
    while True:
        btf_id = struct.unpack_from("=4xI", _call(_BTF_NEXT_ID, "=I", btf_id)[1])[0]
        try:
            descriptor = _call(_BTF_FD_BY_ID, "=I", btf_id)[0]
        except FileNotFoundError:
            continue
        name = _buffer(64)
        info = _buffer(struct.pack("=16xQII", _address(name), len(name), 0))
        _call(_OBJ_INFO, "=IIQ", descriptor, 32, _address(info))
        if name.value == module.encode() and struct.unpack_from("=28xI", info.raw)[0]:
            return descriptor
        os.close(descriptor)


def descriptor_info(descriptor: int) -> dict[str, str]:
    with open(f"/proc/self/fdinfo/{descriptor}") as lines:
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


class Map:
    def __init__(self, descriptor: int) -> None:
        info = descriptor_info(descriptor)
        if int(info["map_type"]) in _PER_CPU_MAP_TYPES:
            raise ValueError("per-CPU maps are not supported: index an array by CPU instead")
        self.descriptor = descriptor
        self.key_size = int(info["key_size"])
        self.value_size = int(info["value_size"])
        self._most = int(info["max_entries"])

    def _element(self, command: int, key: bytes, value: ctypes.Array[ctypes.c_char]) -> bool:
        if len(key) != self.key_size:
            raise ValueError(f"the key has {len(key)} bytes, not {self.key_size}")
        key_buffer = _buffer(key)
        try:
            _call(command, "=I4xQQ", self.descriptor, _address(key_buffer), _address(value))
        except OSError as error:
            if error.errno != errno.ENOENT:
                raise
            return False
        return True

    def lookup(self, key: bytes) -> bytes | None:
        value = _buffer(self.value_size)
        return value.raw if self._element(_MAP_LOOKUP, key, value) else None

    def update(self, key: bytes, value: bytes) -> None:
        self._element(_MAP_UPDATE, key, _buffer(value.ljust(self.value_size, b"\0")))

    def delete(self, key: bytes) -> None:
        with suppress(FileNotFoundError):
            key_buffer = _buffer(key)
            _call(_MAP_DELETE, "=I4xQ", self.descriptor, _address(key_buffer))

    def listed(self) -> list[bytes]:
        """The keys of a hash map. If one is deleted meanwhile, the kernel begins again."""
        key, keys = _buffer(self.key_size), {}
        with suppress(FileNotFoundError):
            for step in range(2 * self._most):
                _call(_MAP_NEXT_KEY, "=I4xQQ", self.descriptor, step and _address(key), _address(key))
                keys[key.raw] = True
        return list(keys)
