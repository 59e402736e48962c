"""Compiling rules to a seccomp filter in classic BPF, and installing it: see seccomp(2)."""

import ctypes
import errno
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from queuequake.platform.linux import check_errno, libc
from queuequake.platform.syscalls import SYSCALL_NAMES, Architecture, get_architecture

RET_KILL_PROCESS = 0x80000000
RET_ERRNO = 0x00050000
RET_USER_NOTIF = 0x7FC00000
RET_TRACE = 0x7FF00000
RET_ALLOW = 0x7FFF0000

_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_SET, _RETURN = 0x20, 0x54, 0x15, 0x45, 0x06
_NUMBER_OFFSET, _ARCH_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_X32_SYSCALL_BIT = 0x40000000
_WORD_MASK = 0xFFFFFFFF
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1

type Instruction = tuple[int, int, int, int]  # opcode, jump if true, jump if false, operand


@dataclass(frozen=True, slots=True)
class ArgumentCondition:
    """`arguments[index] & mask == value`, or `!=` if not `is_equal`. The default `mask` suits an int."""

    index: int
    value: int = 0
    mask: int = _WORD_MASK
    is_equal: bool = True


def is_not_null(index: int) -> ArgumentCondition:
    return has_any_flag(index, (1 << 64) - 1)


def has_any_flag(index: int, flags: int) -> ArgumentCondition:
    return ArgumentCondition(index, mask=flags, is_equal=False)


@dataclass(frozen=True, slots=True)
class Rule:
    """Selects the calls of `name` that meet all `conditions`. With `errno`, the kernel fails them with it."""

    name: str
    conditions: tuple[ArgumentCondition, ...] = ()
    errno: int | None = None

    def __post_init__(self) -> None:
        if self.name not in SYSCALL_NAMES:
            raise ValueError(f"system call {self.name!r} has no number in queuequake.platform.syscalls")

    def matches(self, arguments: Sequence[int]) -> bool:
        return all(
            (arguments[condition.index] & condition.mask == condition.value) == condition.is_equal
            for condition in self.conditions
        )


def compile_filter(rules: Iterable[Rule], action: int, architecture: Architecture) -> list[Instruction]:
    """Return a program that gives `action`, or its `errno`, for the first matching rule."""
    program = [
        (_LOAD, 0, 0, _ARCH_OFFSET),
        # The i386 and x32 ABIs have other numbers, so their calls would bypass every rule.
        (_JUMP_IF_EQUAL, 1, 0, architecture.audit_arch),
        (_RETURN, 0, 0, RET_KILL_PROCESS),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_JUMP_IF_SET, 0, 1, _X32_SYSCALL_BIT),
        (_RETURN, 0, 0, RET_ERRNO | errno.ENOSYS),
    ]
    allow = (_RETURN, 0, 0, RET_ALLOW)
    blocks: dict[int, list[Instruction]] = {}
    for rule in rules:
        if (number := architecture.syscall_numbers.get(rule.name)) is not None:
            block = [(_RETURN, 0, 0, action if rule.errno is None else RET_ERRNO | rule.errno)]
            for condition in reversed(rule.conditions):
                block = _compile_condition(condition, len(block)) + block
            blocks.setdefault(number, []).extend(block)
    for number, block in blocks.items():
        program += [(_JUMP_IF_EQUAL, 0, len(block) + 1, number), *block, allow]
    return [*program, allow]


def _compile_condition(condition: ArgumentCondition, skip_count: int) -> list[Instruction]:
    """Return code that falls through if `condition` holds, and else skips `skip_count` instructions."""
    code: list[Instruction] = []
    # BPF compares 32 bits at a time. Both architectures are little-endian.
    for half in (0, 1):
        offset = _ARGUMENTS_OFFSET + 8 * condition.index + 4 * half
        mask, value = ((number >> 32 * half) & _WORD_MASK for number in (condition.mask, condition.value))
        remaining_count = 0 if half else 3
        if condition.is_equal:
            jumps = (0, remaining_count + skip_count)
        else:
            jumps = (skip_count if half else 0, remaining_count)
        code += [(_LOAD, 0, 0, offset), (_AND, 0, 0, mask), (_JUMP_IF_EQUAL, *jumps, value)]
    return code


def install_filter(rules: Iterable[Rule], action: int, flags: int = 0) -> int:
    """Filter the calling thread and its descendants. Returns the result of seccomp(2)."""
    architecture = get_architecture()
    program = compile_filter(rules, action, architecture)
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    check_errno(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return check_errno(libc.syscall(architecture.syscall_numbers["seccomp"], _SET_MODE_FILTER, flags, header))
