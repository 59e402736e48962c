"""System call numbers and register layouts of the supported architectures."""

import os
from dataclasses import dataclass

# Name: number on x86-64, number on arm64. None where the architecture lacks the system call.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "accept": (43, 202),
    "accept4": (288, 242),
    "alarm": (37, None),
    "bind": (49, 200),
    "clock_gettime": (228, 113),
    "clock_nanosleep": (230, 115),
    "close": (3, 57),
    "connect": (42, 203),
    "epoll_pwait": (281, 22),
    "epoll_pwait2": (441, 441),
    "epoll_wait": (232, None),
    "fdatasync": (75, 83),
    "fsync": (74, 82),
    "futex": (202, 98),
    "futex_wait": (455, 455),
    "futex_waitv": (449, 449),
    "getitimer": (36, 102),
    "getpeername": (52, 205),
    "getsockname": (51, 204),
    "gettimeofday": (96, 169),
    "io_getevents": (208, 4),
    "io_pgetevents": (333, 292),
    "io_uring_setup": (425, 425),
    "listen": (50, 201),
    "mq_timedreceive": (243, 183),
    "mq_timedsend": (242, 182),
    "msync": (26, 227),
    "nanosleep": (35, 101),
    "open": (2, None),
    "openat": (257, 56),
    "poll": (7, None),
    "ppoll": (271, 73),
    "pselect6": (270, 72),
    "ptrace": (101, 117),
    "pwritev2": (328, 287),
    "read": (0, 63),
    "readv": (19, 65),
    "recvfrom": (45, 207),
    "recvmmsg": (299, 243),
    "recvmsg": (47, 212),
    "restart_syscall": (219, 128),
    "rt_sigtimedwait": (128, 137),
    "seccomp": (317, 277),
    "select": (23, None),
    "semtimedop": (220, 192),
    "sendfile": (40, 71),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setitimer": (38, 103),
    "setsockopt": (54, 208),
    "socket": (41, 198),
    "sync": (162, 81),
    "syncfs": (306, 267),
    "time": (201, None),
    "timer_delete": (226, 111),
    "timer_settime": (223, 110),
    "timerfd_settime": (286, 86),
    "write": (1, 64),
    "writev": (20, 66),
}
SYSCALL_NAMES = frozenset(_NUMBERS)


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The `*_register` fields are indexes into the NT_PRSTATUS register set, an array of 64-bit words."""

    audit_arch: int  # AUDIT_ARCH_*, as in seccomp_data.arch
    syscall_numbers: dict[str, int]
    register_count: int
    number_register: int
    argument_registers: tuple[int, ...]
    result_register: int
    stack_register: int
    instruction_register: int
    # The register set that changes the number of a stopped system call, if `number_register` does not.
    number_regset: int | None = None


def _get_numbers(column: int) -> dict[str, int]:
    return {name: number for name, row in _NUMBERS.items() if (number := row[column]) is not None}


ARCHITECTURES = {
    # struct user_regs_struct
    "x86_64": Architecture(
        audit_arch=0xC000003E,
        syscall_numbers=_get_numbers(0),
        register_count=27,
        number_register=15,  # orig_rax
        argument_registers=(14, 13, 12, 7, 9, 8),  # rdi, rsi, rdx, r10, r8, r9
        result_register=10,  # rax
        stack_register=19,
        instruction_register=16,
    ),
    # struct user_pt_regs
    "aarch64": Architecture(
        audit_arch=0xC00000B7,
        syscall_numbers=_get_numbers(1),
        register_count=34,
        number_register=8,
        argument_registers=(0, 1, 2, 3, 4, 5),
        result_register=0,
        stack_register=31,
        instruction_register=32,
        number_regset=0x404,  # NT_ARM_SYSTEM_CALL
    ),
}


def get_architecture() -> Architecture:
    """Return this machine's architecture. Raises KeyError if it is not in ARCHITECTURES."""
    return ARCHITECTURES[os.uname().machine]


def get_syscall_names() -> dict[int, str]:
    """Return this machine's system call names by number."""
    return {number: name for name, number in get_architecture().syscall_numbers.items()}
