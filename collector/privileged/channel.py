"""Messages between the collector, the keeper, the loader and the unwinder: JSON, a blob and descriptors."""

from __future__ import annotations

import json
import socket
import struct
from collections.abc import Sequence
from typing import Any

_LENGTHS = struct.Struct("=II")
_MAX_DESCRIPTORS = 253


def send(peer: socket.socket, message: Any, blob: bytes = b"", descriptors: Sequence[int] = ()) -> None:
    text = json.dumps(message).encode()
    whole = _LENGTHS.pack(len(text), len(blob)) + text + blob
    # In one call if it fits, so that the peer is woken once.
    if (sent := socket.send_fds(peer, [whole], descriptors)) < len(whole):
        peer.sendall(memoryview(whole)[sent:])


def receive(peer: socket.socket, most_bytes: int = 1 << 33) -> tuple[Any, bytes, list[int]]:
    """Raises EOFError once the peer has gone."""
    lengths, descriptors, _, _ = socket.recv_fds(peer, _LENGTHS.size, _MAX_DESCRIPTORS)
    if len(lengths) < _LENGTHS.size:
        raise EOFError
    text_length, blob_length = _LENGTHS.unpack(lengths)
    if text_length + blob_length > most_bytes:
        raise ValueError("the message is too long")
    return json.loads(_exactly(peer, text_length)), _exactly(peer, blob_length), descriptors


def _exactly(peer: socket.socket, length: int) -> bytes:
    chunks = []
    while length:
        chunks.append(peer.recv(min(length, 1 << 20)))
        if not chunks[-1]:
            raise EOFError
        length -= len(chunks[-1])
    return b"".join(chunks)
