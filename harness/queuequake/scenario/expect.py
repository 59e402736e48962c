"""Expectations: `3`, `1..5`, `">= 1"`, `any`, and `"> 2 * baseline"`."""

import operator
import re
from collections.abc import Callable

from msgspec import Struct

from queuequake.scenario.units import parse_duration

_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]+)?"
_AMOUNT = re.compile(rf"{_NUMBER}\s*(us|ms|s|m|h)?", re.IGNORECASE)
_COMPARISON = re.compile(r"(>=|<=|==|>|<|=)\s*(.+)")
_MULTIPLE = re.compile(rf"(?:({_NUMBER})\s*\*\s*)?(\w[^*<>]*)")


class Bound(Struct, frozen=True):
    """The condition `value OPERATOR amount`. With `sibling`, `amount` multiplies that case's value."""

    operator: str
    amount: float
    sibling: str | None = None

    def is_satisfied_by(self, value: float, sibling_value: float = 1) -> bool:
        """`sibling_value` is the same count or metric in the sibling case."""
        return _OPERATORS[self.operator](value, self.amount * sibling_value)

    def is_exceeded_by(self, value: float, sibling_value: float = 1) -> bool:
        """Whether `value` violates an upper bound, which more trials cannot reverse."""
        return (
            self.operator[0] != ">"
            and not self.is_satisfied_by(value, sibling_value)
            and value >= self.amount * sibling_value
        )


def parse_expectation(text: str) -> tuple[Bound, ...]:
    """Return the bounds that a value must satisfy; `any` has none. Durations become seconds."""
    text = text.strip()
    if text.lower() == "any":
        return ()
    if (exact := _parse_amount(text)) is not None:
        return (Bound("==", exact),)
    first, _, last = text.partition("..")
    if (low := _parse_amount(first)) is not None and (high := _parse_amount(last)) is not None:
        if low > high:
            raise ValueError(f"the range {text!r} ends before it starts")
        return Bound(">=", low), Bound("<=", high)
    if comparison := _COMPARISON.fullmatch(text):
        symbol = "==" if comparison[1] == "=" else comparison[1]
        if (amount := _parse_amount(comparison[2])) is not None:
            return (Bound(symbol, amount),)
        if multiple := _MULTIPLE.fullmatch(comparison[2]):
            return (Bound(symbol, float(multiple[1] or 1), multiple[2]),)
    raise ValueError(f'{text!r} is not an expectation; write 0, 1..5, ">= 1", any, or "> 2 * CASE"')


def _parse_amount(text: str) -> float | None:
    if not (match := _AMOUNT.fullmatch(text.strip())):
        return None
    return parse_duration(match[0]) if match[1] else float(match[0])
