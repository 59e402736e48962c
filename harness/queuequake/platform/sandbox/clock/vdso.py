"""Making processes read virtual time, by patching their private copy of the vDSO.

The functions are patched in place, so that a process which resolved their addresses earlier follows too. The
replacement, with the offsets that it adds, overwrites the ELF section headers, which no loader reads.
"""

import ctypes
import errno
import struct
from pathlib import Path

from queuequake.platform.sandbox.clock.x86_64 import ENTRY_POINTS, STUB, encode_jump
from queuequake.platform.sandbox.tracees import TracedProcess

OFFSETS = struct.Struct("qq")  # monotonic and wall, at the start of STUB

_AT_SYSINFO_EHDR = 33
_E_SHOFF_INDEX, _E_SHNUM_INDEX = 0x28, 0x3C
_SECTION_HEADER = struct.Struct("4xI16xQQI20x")  # type, offset, size, link
_SYMBOL = struct.Struct("I4xQ8x")  # name, value
_SHT_DYNSYM = 11


def read_vdso_address(pid: int | str) -> int:
    vector = Path(f"/proc/{pid}/auxv").read_bytes()
    # The entries of a 32-bit program have half the size.
    for key, value in struct.iter_unpack("QQ", vector[: len(vector) // 16 * 16]):
        if key == _AT_SYSINFO_EHDR:
            return int(value)
    raise OSError(errno.ENOEXEC, "the process has no 64-bit vDSO")


class VdsoPatch:
    """All 64-bit processes map the same image, so this is built once, from the calling process's own."""

    def __init__(self) -> None:
        address = read_vdso_address("self")
        table_index = ctypes.c_uint64.from_address(address + _E_SHOFF_INDEX).value
        section_count = ctypes.c_uint16.from_address(address + _E_SHNUM_INDEX).value
        image = bytearray(ctypes.string_at(address, table_index + section_count * _SECTION_HEADER.size))
        self.stub_index = _get_stub_index(address)
        if self.stub_index + len(STUB) > len(image):
            raise OSError(errno.ENOEXEC, f"the vDSO has only {section_count} section headers")
        symbols = _parse_symbols(bytes(image), table_index)
        for name, entry_index in ENTRY_POINTS.items():
            jump = encode_jump(symbols[name], self.stub_index + entry_index)
            image[symbols[name] : symbols[name] + len(jump)] = jump
        image[self.stub_index : self.stub_index + len(STUB)] = STUB
        struct.pack_into("HH", image, _E_SHNUM_INDEX, 0, 0)
        self._image = bytes(image)

    def apply(self, process: TracedProcess) -> int:
        """Patch `process`, which must not be in the vDSO, and return the address of its OFFSETS."""
        address = process.access_proc(read_vdso_address, process.pid)
        process.write_memory(address, self._image)
        return address + self.stub_index


def map_own_offset() -> ctypes.c_int64:
    """In a patched process, return a live view of the nanoseconds that the clock has skipped."""
    address = read_vdso_address("self")
    return ctypes.c_int64.from_address(address + _get_stub_index(address))


def _get_stub_index(vdso_address: int) -> int:
    """Return the start of the section headers, rounded up so that the offsets are read atomically."""
    return -(-ctypes.c_uint64.from_address(vdso_address + _E_SHOFF_INDEX).value // 16) * 16


def _parse_symbols(image: bytes, table_index: int) -> dict[bytes, int]:
    sections = list(_SECTION_HEADER.iter_unpack(image[table_index:]))
    _, start, size, link = next(section for section in sections if section[0] == _SHT_DYNSYM)
    names = image[sections[link][1] :]
    entries = _SYMBOL.iter_unpack(image[start : start + size])
    return {names[name_index : names.index(0, name_index)]: value for name_index, value in entries}
