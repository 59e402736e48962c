"""Which clock a case asks for, and what in it rules the virtual one out."""

from collections.abc import Sequence

from queuequake.extend import Preset, Program
from queuequake.scenario.load import ParsedCase
from queuequake.scenario.model import ClockSettings
from queuequake.trial.clock_spec import ClockSpec
from queuequake.trial.nemesis.fault import Fault

_REAL_RECOVER_WITHIN, _VIRTUAL_RECOVER_WITHIN = 30.0, 7200.0
# A longer schedule is waited for in real time only if the scenario says `clock: real`.
_MAX_REAL_SCHEDULE_SECONDS = 600.0


def build_clock_spec(
    parsed: ParsedCase, program: Program, faults: Sequence[Fault], runtime: str
) -> ClockSpec:
    case = parsed.case
    settings = case.clock or ClockSettings()
    needs = [f"`do: {fault.name}`" for fault in faults if fault.traits.needs_virtual_clock]
    needs += ["`clock.start`"] * (settings.start is not None)
    if needs and settings.mode == "real":
        raise parsed.build_error(f"{needs[0]} needs the virtual clock, but `clock` is real", "clock")
    obstacles = {
        "the servers run in containers (--runtime docker)": runtime == "docker",
        "app.allow lets the app reach services that keep real time": case.app and case.app.allow,
    }
    has_long_schedule = bool(case.periodic and case.periodic.lasts > _MAX_REAL_SCHEDULE_SECONDS)
    requires_virtual = bool(needs) or settings.mode == "virtual" or (has_long_schedule and not settings.mode)
    preset = program.inspect if isinstance(program.inspect, Preset) else None
    return ClockSpec(
        prefers_virtual=requires_virtual or bool(case.app and not settings.mode),
        requires_virtual=requires_virtual,
        obstacle=next((text for text, applies in obstacles.items() if applies), None),
        skips_ticks=settings.skip_ticks,
        start=settings.start,
        recover_within=case.recover_within,
        observe=case.observe,
        has_lease=program.lease is not None,
        real_recover_within=preset.recover_within if preset else _REAL_RECOVER_WITHIN,
        virtual_recover_within=max(_VIRTUAL_RECOVER_WITHIN, preset.virtual_recover_within if preset else 0),
    )
