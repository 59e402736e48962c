"""Immutable copies of file content, stored in a spool file. Copies of one file share their equal blocks."""

import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path
lazy import tempfile

_BLOCK_BYTES = 64 << 10
# An append-only file is read from this many bytes before its previous end, to detect a truncation.
_OVERLAP_BYTES = 4096


class ContentBlock:
    """A slot in the spool file, which is reused once no `Content` refers to it."""

    __slots__ = ("_fd", "_free_offsets", "_offset", "_size")

    def __init__(self, fd: int, offset: int, data: bytes, free_offsets: list[int]) -> None:
        self._fd, self._offset, self._size, self._free_offsets = fd, offset, len(data), free_offsets
        _write_all(fd, data, offset)

    def __del__(self) -> None:
        self._free_offsets.append(self._offset)

    def read(self) -> bytes:
        return os.pread(self._fd, self._size, self._offset)


@dataclass(frozen=True, slots=True)
class FileContent:
    blocks: tuple[ContentBlock, ...] = ()
    size: int = 0
    sequence: int = 0  # a later copy has a higher number; 0 for a file that was never copied

    def restore(self, path: Path) -> None:
        """Write the blocks that differ from the file at `path`."""
        # Without O_TRUNC, because ext4 starts writeback when a truncated and rewritten file is closed.
        with path.open("r+b", buffering=0) as file:
            for index, block in enumerate(self.blocks):
                data, offset = block.read(), index * _BLOCK_BYTES
                if os.pread(file.fileno(), len(data), offset) != data:
                    _write_all(file.fileno(), data, offset)
            if os.fstat(file.fileno()).st_size != self.size:
                file.truncate(self.size)


class BlockStore:
    def __init__(self, directory: Path) -> None:
        self._spool = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115 (closed by `close`)
        self._free_offsets: list[int] = []
        self._new_offsets = count(0, _BLOCK_BYTES)
        self._sequence = count(1)

    def copy_file(self, path: Path, previous: FileContent, *, append_only: bool) -> FileContent:
        """Copy the file at `path`. With `append_only`, read only what was added since `previous`."""
        with path.open("rb", buffering=0) as file:
            fd = file.fileno()
            start = max(0, previous.size - _OVERLAP_BYTES) // _BLOCK_BYTES if append_only else 0
            # Redis truncates its append-only file after a failed write.
            if start and not _is_prefix(previous, fd, start):
                start = 0
            blocks, size = list(previous.blocks[:start]), start * _BLOCK_BYTES
            while size % _BLOCK_BYTES == 0 and (data := os.pread(fd, _BLOCK_BYTES, size)):
                index = len(blocks)
                is_equal = index < len(previous.blocks) and previous.blocks[index].read() == data
                blocks.append(previous.blocks[index] if is_equal else self._store_block(data))
                size += len(data)
        return FileContent(tuple(blocks), size, next(self._sequence))

    def close(self) -> None:
        self._spool.close()

    def _store_block(self, data: bytes) -> ContentBlock:
        offset = self._free_offsets.pop() if self._free_offsets else next(self._new_offsets)
        return ContentBlock(self._spool.fileno(), offset, data, self._free_offsets)


def _is_prefix(content: FileContent, fd: int, start: int) -> bool:
    """Whether the file still has the blocks of `content` from index `start` on."""
    expected = b"".join(block.read() for block in content.blocks[start:])
    return os.pread(fd, len(expected), start * _BLOCK_BYTES) == expected


def _write_all(fd: int, data: bytes, offset: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(fd, data[written:], offset + written)
