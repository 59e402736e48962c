"""The formatting that the reasons of a verdict need."""

from queuequake.scenario.model import FaultSpec
from queuequake.scenario.units import format_duration


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_trigger(fault: FaultSpec) -> str:
    """When a fault fires and how long it lasts, as in `at after-effect of job 10, for 1s`."""
    parts = []
    if fault.at:
        point = f"{fault.at} ({fault.effect})" if fault.effect else fault.at
        parts.append(f"at {point} of {'any job' if fault.job == 'any' else f'job {fault.job or 1}'}")
    if wire := fault.wire:
        matching = f" matching {wire.match}" if wire.match else ""
        parts.append(f"before {wire.side} {wire.nth}{matching}")
    if fault.time:
        span = " to ".join(map(format_duration, dict.fromkeys(fault.time)))
        parts.append(f"{span} after {fault.when}" if fault.when else f"{span} into the load")
    elif fault.when:
        parts.append(f"once {fault.when}")
    if fault.lasts is not None:
        parts.append("forever" if fault.lasts == "forever" else f"for {format_duration(fault.lasts)}")
    if fault.until:
        parts.append(f"until {fault.until}")
    if fault.times > 1:
        parts.append(f"{fault.times} times")
    return ", ".join(parts)
