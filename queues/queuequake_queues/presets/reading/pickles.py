"""Parsing a pickle without unpickling it: nothing is imported, built or called."""

import pickletools
from typing import Any

_MARK = sentinel("_MARK")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_DICTS = {"EMPTY_DICT", "DICT"}
_CLASSES = {"GLOBAL", "STACK_GLOBAL", "EXT1", "EXT2", "EXT4"}
_MUTATORS = {"APPEND", "APPENDS", "ADDITEMS", "SETITEM", "SETITEMS", "BUILD"}


def parse_pickle(data: bytes) -> Any:
    """Return a pickle as scalars, lists and dicts. An object is the list of its arguments, then its state.

    Raises ValueError if `data` does not start with a complete pickle.
    """
    stack: list[Any] = []
    memo: dict[object, Any] = {}
    try:
        for opcode, argument, _ in pickletools.genops(data):
            if opcode.name == "STOP":
                break
            if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
                memo[len(memo) if argument is None else argument] = stack[-1]
            elif opcode.name.endswith("GET"):
                stack.append(memo[argument])
            elif opcode.name == "MARK":
                stack.append(_MARK)
            elif opcode.name == "DUP":
                stack.append(stack[-1])
            else:
                operands = _pop_operands(stack, opcode)
                if opcode.stack_after:
                    stack.append(_evaluate_opcode(opcode, argument, operands))
        return stack[-1]
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("`data` is not a valid pickle") from error


def _pop_operands(stack: list[Any], opcode: pickletools.OpcodeInfo) -> list[Any]:
    count = len(opcode.stack_before)
    marked = []
    if pickletools.markobject in opcode.stack_before:
        while (item := stack.pop()) is not _MARK:
            marked.append(item)
        count = opcode.stack_before.index(pickletools.markobject)
    return [*marked, *(stack.pop() for _ in range(count))][::-1]


def _evaluate_opcode(opcode: pickletools.OpcodeInfo, argument: object, operands: list[Any]) -> Any:
    if opcode.name in _CONSTANTS:
        return _CONSTANTS[opcode.name]
    if opcode.name in _CLASSES:
        return None
    if opcode.name in _DICTS:
        return _add_items({}, operands)
    if opcode.name in _MUTATORS:
        return _add_items(operands[0], operands[1:])
    if opcode.name in ("REDUCE", "NEWOBJ"):
        return list(operands[1])
    return operands if opcode.arg is None else argument


def _add_items(container: Any, items: list[Any]) -> Any:
    if isinstance(container, list):
        container += items
        return container
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, list | dict | bytearray):
            # A tuple or an object, which is parsed as an unhashable list.
            key, value = object(), [key, value]
        container[key] = value
    return container
