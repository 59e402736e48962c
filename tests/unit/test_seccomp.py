"""Compiled filters against `Rule.matches`."""

import struct

from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.platform.seccomp import (
    RET_ALLOW,
    RET_ERRNO,
    RET_KILL_PROCESS,
    RET_TRACE,
    ArgumentCondition,
    Rule,
    compile_filter,
)
from queuequake.platform.syscalls import ARCHITECTURES

NAMES = st.sampled_from(["connect", "sendto", "open"])
WORDS = st.sampled_from([0, 1, 3, 1 << 32, 3 << 32 | 1, (1 << 32) - 1, (1 << 64) - 1])
CONDITIONS = st.builds(ArgumentCondition, st.integers(0, 5), WORDS, WORDS, st.booleans())
RULES = st.builds(Rule, NAMES, st.lists(CONDITIONS, max_size=3).map(tuple), st.sampled_from([None, 1]))


def run_program(program, number, audit_arch, arguments):
    data = struct.pack("<II8x6Q", number, audit_arch, *arguments)
    accumulator = index = 0
    while True:
        opcode, true_offset, false_offset, operand = program[index]
        index += 1
        match opcode:
            case 0x20:
                (accumulator,) = struct.unpack_from("<I", data, operand)
            case 0x54:
                accumulator &= operand
            case 0x15:
                index += true_offset if accumulator == operand else false_offset
            case 0x45:
                index += true_offset if accumulator & operand else false_offset
            case _:
                assert opcode == 0x06
                return operand


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from(list(ARCHITECTURES.values())), st.lists(RULES, max_size=4), st.tuples(*[WORDS] * 6))
def test_a_filter_gives_the_action_of_the_first_matching_rule(architecture, rules, arguments):
    program = compile_filter(rules, RET_TRACE, architecture)
    for name, number in architecture.syscall_numbers.items():
        actions = [
            RET_TRACE if rule.errno is None else RET_ERRNO | rule.errno
            for rule in rules
            if rule.name == name and rule.matches(arguments)
        ]
        assert run_program(program, number, architecture.audit_arch, arguments) == [*actions, RET_ALLOW][0]


def test_another_abi_cannot_bypass_a_filter():
    architecture = ARCHITECTURES["x86_64"]
    program = compile_filter([Rule("connect")], RET_TRACE, architecture)
    assert run_program(program, 362, 0x40000003, [0] * 6) == RET_KILL_PROCESS
    assert run_program(program, 0x40000000 | 42, architecture.audit_arch, [0] * 6) == RET_ERRNO | 38
