"""Inspecting the store until the trial can end, and then the final inspection that fixes every outcome."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from queuequake.history.events import CheckCompleted, StoreInspected, TerminationReason
from queuequake.platform.secrets import mask_secrets
from queuequake.scenario.model import JOB_DONE_SIGNAL
from queuequake.trial.actors.group import ActorGroup
from queuequake.trial.actors.traffic import TrafficMonitor
from queuequake.trial.context import TrialContext
from queuequake.trial.inspection.diagnostics import collect_diagnostics
from queuequake.trial.inspection.inspector import InspectionError, Inspector
from queuequake.trial.inspection.snapshot import StoreSnapshot
from queuequake.trial.jobs.registry import JobRegistry
from queuequake.trial.nemesis.scheduler import Nemesis
from queuequake.trial.sink.deliveries import DeliveryHandler
from queuequake.trial.stores import StoreGroup
from queuequake.trial.termination.decision import (
    evaluate_quiescence,
    evaluate_termination,
    has_lease_expired,
    have_consumers_resumed,
    is_observing,
)
from queuequake.trial.termination.tracker import ActivityTracker
from queuequake.trial.triggers import TriggerBus
from queuequake.trial.virtual_time import VirtualTime
from queuequake.trial.workload import Workload

logger = logging.getLogger(__name__)

_MIN_INTERVAL, _MAX_INTERVAL = 0.025, 1.0  # between inspections
_MAX_VIOLATION_CHARACTERS = 300


@dataclass(kw_only=True)
class TerminationWaiter:
    context: TrialContext
    tracker: ActivityTracker
    inspector: Inspector
    jobs: JobRegistry
    actors: ActorGroup
    stores: StoreGroup
    triggers: TriggerBus
    deliveries: DeliveryHandler
    monitor: TrafficMonitor
    workload: Workload
    nemesis: Nemesis
    virtual_time: VirtualTime
    named_metrics: Collection[str]

    def __post_init__(self) -> None:
        self._clock = self.context.clock
        self._inspected_at = 0.0
        self._inspected_reply_count = -1
        self._final_delivery_count: int | None = None  # set if the final inspection found every job done
        self._logged_state = ""

    async def wait_for_termination(self) -> None:
        """Return once the final inspection is in the history."""
        tracker, interval = self.tracker, _MIN_INTERVAL
        while True:
            self.stores.check_disk_space()
            if tracker.is_timed_out():
                if self._release_pending_work():
                    continue
            elif self._is_workload_idle() and is_observing(tracker.take_snapshot()):
                await self._observe_sink(interval)
                interval = self._get_next_interval(interval)
            else:
                is_needed = await self._wait_for_inspection_need(interval)
                started_at = self._clock.now()
                if is_needed:
                    await self._inspect_store()
                # Inspections must not take the processor from the workers.
                interval = max(self._get_next_interval(interval), self._clock.now() - started_at)
                if not is_needed:
                    continue
            activity, timeouts = tracker.take_snapshot(), tracker.timeouts
            if reason := evaluate_termination(activity, timeouts):
                if await self._run_final_inspection(reason):
                    return
            elif evaluate_quiescence(activity, timeouts):
                can_wire_fire = not (activity.has_failed_store or has_lease_expired(activity, timeouts))
                self.nemesis.cancel_triggers(sink_points_only=can_wire_fire)
            else:
                self._log_wait()

    async def wait_for_late_deliveries(self) -> None:
        """Wait again if a job has arrived since: the second canary can flush one out of a worker's memory."""
        self.jobs.mark_progress()
        while self._final_delivery_count not in (None, self.deliveries.delivery_count):
            logger.info("a job reached the sink after the final inspection; waiting again")
            self.monitor.is_measuring = True
            await self.wait_for_termination()
            if self.tracker.is_timed_out():
                return

    def _get_next_interval(self, interval: float) -> float:
        """Inspections become rarer while nothing happens, but stay closer together than a lease."""
        lease = self.tracker.timeouts.lease
        max_interval = min(_MAX_INTERVAL, lease / 4) if lease else _MAX_INTERVAL
        if not self._clock.virtual:
            return min(2 * interval, max_interval)
        # Retries of an unfinished job are no reason to inspect, and each inspection costs real time.
        now = self._clock.now()
        seconds = now - self.jobs.progress_at if self.jobs.unfinished else self.tracker.get_quiet_seconds()
        return max(min(4 * interval, max_interval), seconds / 4 if lease else 3 * seconds)

    async def _observe_sink(self, interval: float) -> None:
        """Wait for the rest of `observe`, or for any change. With pending work, wait `interval` at least."""
        tracker, state_version = self.tracker, self.context.state_version
        remaining = tracker.timeouts.observe - tracker.get_quiet_seconds()
        if remaining > 0:
            logger.info("every job looks done; observing the sink for %.3gs", remaining)
        elif not tracker.take_snapshot().has_pending_work:
            return
        await self._clock.wait_until(
            lambda: (
                self.context.state_version != state_version
                or (remaining > 0 and self.virtual_time.is_observation_exhausted())
                or tracker.is_timed_out()
            ),
            remaining if remaining > 0 else interval,
        )
        if remaining <= 0:
            await self._inspect_store()

    def _log_wait(self) -> None:
        if not logger.isEnabledFor(logging.INFO):
            return
        activity = self.tracker.take_snapshot()
        causes = {
            "batches or faults that are still to come": activity.has_pending_work,
            f"{activity.open_delivery_count} open deliveries": activity.open_delivery_count,
            f"{activity.unfinished_job_count} unfinished jobs": activity.unfinished_job_count,
            "a consumer that has not resumed since a fault": not have_consumers_resumed(activity),
            "a redelivery that `inspect` may not show": not activity.is_listing_complete,
            "an inspection that succeeds": not self.tracker.last_inspection,
        }
        state = "; ".join(cause for cause, applies in causes.items() if applies)
        if state and state != self._logged_state:
            self._logged_state = state
            logger.info("waiting up to %gs without progress, for %s", self.tracker.timeouts.recovery, state)

    def _release_pending_work(self) -> bool:
        """The timeout has passed. Give up one thing that the trial still waits for, if there is any."""
        workload = self.workload
        # An unresponsive producer is about to be replaced, and the jobs that triggers wait for may yet come.
        if not workload.is_enqueueing and not self.nemesis.cancel_triggers():
            if workload.is_done and self.nemesis.is_done:
                return False
            if workload.is_idle:
                # Faults and batches wait for each other.
                for signal in self.triggers.signals.values():
                    signal.set()
            else:
                workload.retire_producers()
        self.jobs.mark_progress()
        return True

    def _is_workload_idle(self) -> bool:
        return self.workload.is_idle and self._clock.is_active

    def _appears_finished(self) -> bool:
        if self.jobs.unfinished or self.tracker.inspected_version == self.context.state_version:
            return False
        if not self._is_workload_idle():
            return False
        activity = self.tracker.take_snapshot()
        return not activity.open_delivery_count and have_consumers_resumed(activity)

    async def _wait_for_inspection_need(self, interval: float) -> bool:
        """Wait until all appears finished, or `interval` has passed. Return whether to inspect now."""
        tracker, unfinished_count = self.tracker, len(self.jobs.unfinished)
        progress_count = self.jobs.progress_count

        def is_wait_over() -> bool:
            is_backoff_obsolete = interval > _MAX_INTERVAL and self.jobs.progress_count != progress_count
            return is_backoff_obsolete or self._appears_finished() or tracker.is_timed_out()

        if self._clock.is_active:
            interval = min(interval, tracker.get_remaining_seconds() + _MIN_INTERVAL)
        if await self._clock.wait_until(is_wait_over, interval):
            return self._appears_finished()
        if not self._is_workload_idle() or len(self.jobs.unfinished) != unfinished_count:
            return False
        # Empty polls change nothing, but time alone may, and an inspection must confirm an expired lease.
        return (
            tracker.inspected_version != self.context.state_version
            or self._inspected_reply_count != self.monitor.reply_count
            or self._clock.now() - self._inspected_at > _MAX_INTERVAL
            or has_lease_expired(tracker.take_snapshot(), tracker.timeouts)
        )

    async def _inspect_store(self) -> StoreSnapshot | None:
        state_version = self.context.state_version
        self._inspected_reply_count, self._inspected_at = self.monitor.reply_count, self._clock.now()
        try:
            snapshot = await self.inspector.take_snapshot() if self.stores.is_responsive else None
        except InspectionError:
            snapshot = None
        self.tracker.record_inspection(snapshot, state_version)
        if snapshot and not (self.workload.is_done and self.nemesis.is_done):
            self._signal_done_jobs(snapshot)
        return snapshot

    def _signal_done_jobs(self, snapshot: StoreSnapshot) -> None:
        for job in self.jobs.accepted:
            if job.is_done and all(job in counts for counts in snapshot.effect_counts.values()):
                self.triggers.signals[JOB_DONE_SIGNAL.format(job.number)].set()

    async def _run_final_inspection(self, reason: TerminationReason) -> bool:
        """Inspect the store and record the result, unless the wait must go on. Return whether it is over.

        A freeze can expire a lease, so the actors are frozen only when the outcomes can no longer change.
        """
        context, jobs = self.context, self.jobs
        idle_seconds, expected = jobs.idle_seconds, self.tracker.last_inspection
        snapshot, is_conclusive = None, False
        if expected and not expected.list_missing(jobs):
            snapshot = await self._inspect_store()
            is_current = self.tracker.inspected_version == context.state_version
            if reason == "timeout" and not self.tracker.is_timed_out():
                return False
            if reason in ("clean", "proven") and not (is_current and snapshot == expected):
                return False
            is_conclusive = bool(snapshot and is_current and not snapshot.list_missing(jobs))
        with nullcontext() if is_conclusive else self._freeze_actors():
            if not is_conclusive:
                snapshot = await self._inspect_frozen_store()
                if reason == "proven" and snapshot != expected:
                    context.record_error("the store changed after app.lease had passed twice; is it too low?")
            await self._run_checks()
            self._record_final_inspection(snapshot, idle_seconds, reason)
        missing_jobs = snapshot.list_missing(jobs) if snapshot else []
        is_clean = snapshot and not (missing_jobs or snapshot.count_unfinished_entries())
        self._final_delivery_count = self.deliveries.delivery_count if is_clean else None
        with self._clock.pause_active_time():
            metrics = self.monitor.collect_metrics()
            await collect_diagnostics(context, self.stores, missing_jobs, metrics, self.named_metrics)
        return True

    async def _run_checks(self) -> None:
        context = self.context
        for name, check in self.inspector.checks.items():
            try:
                violation = await self.inspector.run_check(name, check)
            except InspectionError as error:
                context.record_error(f"a check could not be run: {error}", context.get_log("checks"))
            else:
                quote = violation and mask_secrets(violation)[:_MAX_VIOLATION_CHARACTERS]
                context.record_event(CheckCompleted(self._clock.now(), name, quote))

    def _record_final_inspection(
        self, snapshot: StoreSnapshot | None, idle_seconds: float, reason: TerminationReason
    ) -> None:
        # After a full disk a loss proves nothing, so this comes before the inspection is recorded.
        self.stores.check_disk_space()
        for lifecycle in self.nemesis.lifecycles:
            lifecycle.record_permanent_firings()
        self.jobs.identify_foreign_jobs(is_final=True)
        self.virtual_time.record_fallback()
        now = self._clock.now()
        if snapshot:
            cut_short = self.virtual_time.get_short_wait_reason() if reason == "timeout" else None
            self.context.record_event(snapshot.build_event(now, idle_seconds, reason, cut_short))
        else:
            self.context.record_event(StoreInspected(now, held=None, waited=idle_seconds, reason=reason))
        self.monitor.is_measuring = False
        logger.info("the wait ended: %s, after %.3gs without progress", reason, idle_seconds)

    @contextmanager
    def _freeze_actors(self) -> Iterator[None]:
        with self._clock.pause_active_time():
            for actor in self.actors.values():
                actor.freeze()
            try:
                yield
            finally:
                for actor in self.actors.values():
                    actor.thaw()

    async def _inspect_frozen_store(self) -> StoreSnapshot | None:
        failed_stores = self.stores.list_failed()
        if not failed_stores and not self.stores.is_responsive:
            self.context.record_error("the store could not be inspected: a fault keeps it down for ever")
            return None
        try:
            snapshot = await self.inspector.take_snapshot()
            if snapshot.list_missing(self.jobs):
                # A request that was already on its way may have moved a job past the inspector.
                earlier, snapshot = snapshot, await self.inspector.take_snapshot()
                snapshot.states = earlier.states | snapshot.states
            return snapshot
        except InspectionError as error:
            # A store that still works may hold the jobs of one that failed, as an outbox does.
            if len(failed_stores) == len(self.stores):
                return StoreSnapshot(effect_counts={name: {} for name in self.inspector.counted_effects})
            log = self.context.get_log(error.command_name)
            self.context.record_error(f"the store could not be inspected: {error}", log)
            return None
