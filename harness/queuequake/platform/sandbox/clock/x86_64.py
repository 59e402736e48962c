"""The machine code that replaces the vDSO's time functions on x86-64.

It makes the real system call, which the filter lets through because of UNTRAPPED_MARKER, and adds an offset.
"""

import struct

MACHINE = "x86_64"
UNTRAPPED_MARKER = 0x51514B43  # in the third argument of clock_gettime, which the kernel ignores

STUB = bytes.fromhex(
    "0000000000000000"  # 00 monotonic_offset: .quad 0
    "0000000000000000"  # 08 wall_offset: .quad 0
    # 10 clock_gettime(edi: clock id, rsi: timespec). It preserves rsi and r8, and leaves tv_nsec in rdx.
    "ba434b5151"  # mov edx, UNTRAPPED_MARKER
    "b8e4000000"  # mov eax, SYS_clock_gettime
    "0f05"  # syscall
    "31d2"  # xor edx, edx
    "85c0"  # test eax, eax
    "7545"  # jnz 67
    "83ff0b"  # cmp edi, 11
    "7740"  # ja 67
    "b9f30b0000"  # mov ecx, VIRTUAL_CLOCK_IDS as a bit set
    "0fa3f9"  # bt ecx, edi
    "7336"  # jnc 67
    "488b05c8ffffff"  # mov rax, [monotonic_offset]
    "b921090000"  # mov ecx, WALL_CLOCK_IDS as a bit set
    "0fa3f9"  # bt ecx, edi
    "480f4205c0ffffff"  # cmovc rax, [wall_offset]
    "b900ca9a3b"  # mov ecx, 1000000000
    "4c691e00ca9a3b"  # imul r11, [rsi], 1000000000
    "4c01d8"  # add rax, r11
    "48034608"  # add rax, [rsi + 8]
    "48f7f1"  # div rcx
    "488906"  # mov [rsi], rax
    "48895608"  # mov [rsi + 8], rdx
    "31c0"  # xor eax, eax
    "c3"  # 67 ret
    # 68 gettimeofday(rdi: timeval or null, rsi: timezone or null)
    "4885f6"  # test rsi, rsi
    "7404"  # jz 71
    "48832600"  # and qword [rsi], 0
    "4885ff"  # 71 test rdi, rdi
    "7419"  # jz 8f
    "4889fe"  # mov rsi, rdi
    "31ff"  # xor edi, edi
    "e890ffffff"  # call clock_gettime
    "89d0"  # mov eax, edx
    "31d2"  # xor edx, edx
    "b9e8030000"  # mov ecx, 1000
    "f7f1"  # div ecx
    "48894608"  # mov [rsi + 8], rax
    "31c0"  # 8f xor eax, eax
    "c3"  # ret
    # 92 time(rdi: time_t or null)
    "4989f8"  # mov r8, rdi
    "488d7424e0"  # lea rsi, [rsp - 32]
    "31ff"  # xor edi, edi
    "e86fffffff"  # call clock_gettime
    "488b06"  # mov rax, [rsi]
    "4d85c0"  # test r8, r8
    "7403"  # jz ac
    "498900"  # mov [r8], rax
    "c3"  # ac ret
)
# The index in STUB of each symbol's replacement.
ENTRY_POINTS = {b"__vdso_clock_gettime": 0x10, b"__vdso_gettimeofday": 0x68, b"__vdso_time": 0x92}


def encode_jump(source: int, target: int) -> bytes:
    """Return a `jmp target` to be placed at `source`."""
    return struct.pack("<Bi", 0xE9, target - source - 5)
