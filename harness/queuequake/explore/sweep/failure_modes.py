"""The ways to fail at each step of a lifecycle, and which of them need a trial of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from queuequake.explore.baseline import build_mark_fault
from queuequake.explore.lifecycle import QuietWindow, WireRecording
from queuequake.explore.steps import (
    ANCHOR_FAULT_ID,
    EffectStep,
    ExchangeStep,
    LifecycleStep,
    format_effect_name,
)
from queuequake.explore.system_under_test import Document
from queuequake.scenario.model import AFTER_EFFECT, BEFORE_EFFECT
from queuequake.scenario.units import format_duration

FAILURE_FAULT_ID = "crash"
_WINDOW_FAULT_ID = "between-periodic-jobs"
WINDOW_SIGNAL = f"{_WINDOW_FAULT_ID}.fired"


@dataclass(frozen=True, kw_only=True, eq=False)
class FailureMode:
    """One way to fail at one step."""

    step_number: int  # from 1
    step: LifecycleStep
    request: str
    phase: str = ""
    failure: str
    faults: list[Document]  # the last is the failure; those before it are marks that arm it
    window: QuietWindow | None = None  # the job is enqueued at WINDOW_SIGNAL
    has_step_run: bool = True  # the store or the provider has acted

    @property
    def is_kill(self) -> bool:
        return bool(self.faults[-1]["do"] == "kill")


def list_failure_modes(steps: Sequence[LifecycleStep], recording: WireRecording) -> Iterator[FailureMode]:
    for number, step in enumerate(steps, 1):
        if isinstance(step, EffectStep):
            yield from _list_effect_failure_modes(number, step)
        else:
            yield from _list_exchange_failure_modes(number, step, recording.find_quiet_window(step, steps))


def group_equivalent_kills(modes: Sequence[FailureMode], recording: WireRecording) -> list[list[FailureMode]]:
    """Return groups of modes that leave the same state. The first of each group is the one to run."""
    groups: list[list[FailureMode]] = []
    open_groups: dict[str, list[FailureMode]] = {}  # by target: the group of its latest kill
    for mode in modes:
        group = open_groups.get(mode.step.target) if mode.is_kill else None
        if not group or not _leaves_same_state(group[-1], mode, recording):
            groups.append(group := [])
        group.append(mode)
        if mode.is_kill:
            open_groups[mode.step.target] = group
    # A trigger at an effect names the job, so it cannot match another one.
    groups = [sorted(group, key=lambda mode: not isinstance(mode.step, EffectStep)) for group in groups]
    return sorted(groups, key=lambda group: modes.index(group[0]))


def _leaves_same_state(earlier: FailureMode, later: FailureMode, recording: WireRecording) -> bool:
    if earlier.step is later.step:
        return isinstance(later.step, ExchangeStep) and later.step.is_uncommitted
    return not later.has_step_run and recording.are_adjacent(earlier.step, later.step)


def _build_effect_keys(effect: str | None) -> Document:
    return {"effect": effect} if effect else {}


def _list_effect_failure_modes(number: int, step: EffectStep) -> Iterator[FailureMode]:
    failures = [
        ("killed before the effect", "kill", step.target, BEFORE_EFFECT),
        ("killed after the effect", "kill", step.target, AFTER_EFFECT),
    ]
    if step.effect:
        failures.append(("reply dropped", "drop-reply", "sink", AFTER_EFFECT))
    for failure, do, target, at in failures:
        fault = {"id": FAILURE_FAULT_ID, "do": do, "target": target, "at": at}
        yield FailureMode(
            step_number=number,
            step=step,
            request=format_effect_name(step.effect),
            failure=failure,
            faults=[fault | _build_effect_keys(step.effect)],
            has_step_run=at == AFTER_EFFECT,
        )


def _list_exchange_failure_modes(
    number: int, step: ExchangeStep, window: QuietWindow | None
) -> Iterator[FailureMode]:
    marks: list[Document] = []

    def build_arming_keys() -> Document:
        return {"when": f"{marks[-1]['id']}.fired"} if marks else {}

    if window:
        marks.append(build_mark_fault("periodic-job", window.target, wire=msgspec.to_builtins(window.fetch)))
        delay = format_duration(window.delay)
        marks.append(build_mark_fault(_WINDOW_FAULT_ID, "sink", **build_arming_keys(), time=delay))
    if step.point:
        point, effect = step.point
        marks.append(build_mark_fault("point", step.target, at=point, **_build_effect_keys(effect)))
    if step.anchor:
        anchor = msgspec.to_builtins(step.anchor)
        marks.append(build_mark_fault(ANCHOR_FAULT_ID, step.target, **build_arming_keys(), wire=anchor))
    for failure, do, wire in (
        ("killed before the request", "kill", step.request),
        ("killed before the reply", "kill", step.reply),
        ("reply dropped", "drop-reply", step.reply),
    ):
        if wire:
            fault = {"id": FAILURE_FAULT_ID, "do": do, "target": step.target, **build_arming_keys()}
            yield FailureMode(
                step_number=number,
                step=step,
                request=wire.match,
                phase=step.phase,
                failure=failure,
                faults=[*marks, fault | {"wire": msgspec.to_builtins(wire)}],
                window=window,
                has_step_run=wire is step.reply,
            )
