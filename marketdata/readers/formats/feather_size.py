"""Finds how large a Feather file is once unpacked, without unpacking it, which Arrow cannot do.

The file's footer lists its messages, each message lists its buffers, and a compressed buffer begins with its unpacked
size. The lists are in FlatBuffers tables, whose fields are numbered by `File.fbs` and `Message.fbs` in Arrow's format.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

_FOOTER_END = struct.Struct("<I6s")
"""The footer's length, and the signature."""
_BLOCK = struct.Struct("<QI4xQ")
"""Where a message starts, the length of its metadata, and that of its body."""
_BUFFER = struct.Struct("<QQ")
"""Where a buffer starts in the body, and its length."""
_FOOTER_DICTIONARIES = 2
_FOOTER_BATCHES = 3
_MESSAGE_HEADER = 2
_DICTIONARY_BATCH = 1
_BATCH_BUFFERS = 2
_BATCH_COMPRESSION = 3


def unpacked_sizes(content: bytes) -> Iterator[int]:
    """Yield the bytes in each of a file's batches of rows, and in each dictionary.

    Raises:
        struct.error: The file is damaged.
    """
    footer_length, _ = _FOOTER_END.unpack(content[-_FOOTER_END.size :])
    footer = _Table.root(content[-_FOOTER_END.size - footer_length : -_FOOTER_END.size])
    for field in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for start, _, _ in footer.records(field, _BLOCK):
            yield _unpacked_size(pa.ipc.read_message(memoryview(content)[start:]))


def _unpacked_size(message: pa.ipc.Message) -> int:
    batch = _Table.root(message.metadata.to_pybytes()).table(_MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = batch.table(_DICTIONARY_BATCH)
    is_compressed = batch.has(_BATCH_COMPRESSION)
    body = memoryview(message.body or b"")
    total = 0
    for start, length in batch.records(_BATCH_BUFFERS, _BUFFER):
        # A buffer that compression would not have made smaller is stored as it is, with a size of -1.
        declared = int.from_bytes(body[start : start + 8], "little", signed=True) if is_compressed and length else 0
        total += max(declared, length)
    return total


@dataclass(frozen=True)
class _Table:
    """A FlatBuffers table. It begins with the distance back to its index, which gives the place of each field."""

    content: bytes
    start: int

    @classmethod
    def root(cls, content: bytes) -> Self:
        return cls(content, struct.unpack_from("<I", content)[0])

    def has(self, field: int) -> bool:
        return self._place(field) != 0

    def table(self, field: int) -> "_Table":
        return _Table(self.content, self._target(field))

    def records(self, field: int, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
        """Yield the items of a field that is a list of fixed records."""
        if self.has(field):
            start = self._target(field)
            for number in range(self._number("<I", start)):
                yield layout.unpack_from(self.content, start + 4 + number * layout.size)

    def _place(self, field: int) -> int:
        """How far into the table a field is, or 0 if it is absent."""
        index = self.start - self._number("<i", self.start)
        entry = 4 + 2 * field
        return self._number("<H", index + entry) if entry < self._number("<H", index) else 0

    def _target(self, field: int) -> int:
        """Where the table or the list starts that a field points to."""
        pointer = self.start + self._place(field)
        return pointer + self._number("<I", pointer)

    def _number(self, layout: str, start: int) -> int:
        return int(struct.unpack_from(layout, self.content, start)[0])
