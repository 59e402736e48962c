"""The second canary, which shows whether the system still runs a new job after the faults."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from queuequake.history.events import LivenessCheckFailed, LivenessCheckPassed, LivenessCheckSkipped
from queuequake.scenario.units import format_duration
from queuequake.trial.actors.actor import Actor
from queuequake.trial.actors.group import ActorGroup
from queuequake.trial.context import TrialContext
from queuequake.trial.inspection.inspector import InspectionError, Inspector
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob
from queuequake.trial.sink.deliveries import DeliveryHandler
from queuequake.trial.stores import StoreGroup
from queuequake.trial.virtual_time import VirtualTime


def _is_available(actor: Actor) -> bool:
    return not actor.is_cut_off and not actor.permanent_fault_count


@dataclass(kw_only=True)
class LivenessCheck:
    context: TrialContext
    jobs: JobRegistry
    actors: ActorGroup
    stores: StoreGroup
    deliveries: DeliveryHandler
    inspector: Inspector
    virtual_time: VirtualTime
    has_unique_jobs: bool

    async def run_canary(self, timeout: float, *, has_permanent_fault: bool) -> None:
        """Record the result. Without such an event the trial is inconclusive."""
        record_event, now = self.context.record_event, self.context.clock.now
        if failed_stores := self.stores.list_failed():
            record_event(LivenessCheckFailed(now(), f"{' and '.join(failed_stores)} did not start again"))
        elif not (obstacle := self._find_obstacle()):
            failure = await self._find_failure(timeout)
            if (
                failure
                and self._is_timed_out(timeout)
                and (cause := self.virtual_time.get_short_wait_reason())
            ):
                self.context.record_error(
                    f"{failure}, but that wait was cut short, since the virtual clock cannot run: {cause}. "
                    "Set `recover_within` to the longest that recovery may take"
                )
            else:
                record_event(LivenessCheckFailed(now(), failure) if failure else LivenessCheckPassed(now()))
        elif has_permanent_fault:
            record_event(LivenessCheckSkipped(now(), obstacle))
        else:
            self.context.record_error(
                f"the second canary was skipped: {obstacle}, and no `forever` fault explains that"
            )

    def _is_timed_out(self, timeout: float) -> bool:
        return self.jobs.idle_seconds > timeout or self.virtual_time.is_wait_exhausted()

    def _find_obstacle(self) -> str | None:
        obstacles = {
            "every producer is under a fault": not any(map(_is_available, self.actors.producers)),
            **{
                f"every {name} is under a fault": not any(map(_is_available, workers))
                for name, workers in self.actors.group_workers().items()
            },
            "the relay is under a fault": not all(map(_is_available, self.actors.relays)),
            "a store is under a fault": not self.stores.is_healthy,
            "the sink is under a fault": any(each.fault_count for each in self.deliveries.stalls.values()),
        }
        return next((text for text, applies in obstacles.items() if applies), None)

    async def _find_failure(self, timeout: float) -> str | None:
        """Return why the canary did not run, or None if it did."""
        clock, jobs = self.context.clock, self.jobs
        within = f"within recover_within={format_duration(self.virtual_time.selection.recover_within)}"
        if not (canaries := await self._enqueue_canaries(timeout)):
            return f"no producer could enqueue the second canary {within}, although the store was up"

        def has_run() -> bool:
            return any(canary.is_done for canary in canaries)

        jobs.mark_progress()
        interval, pending_effects = 0.25, list(self.inspector.counted_effects)
        was_listed = False
        while True:
            if has_run() and pending_effects:
                # No event reports a change in the app's tables.
                await asyncio.sleep(interval)
            else:
                await clock.wait_until(lambda: has_run() or self._is_timed_out(timeout), interval)
            with suppress(InspectionError):
                if pending_effects:
                    canary = next((each for each in canaries if each.is_done), canaries[-1])
                    pending_effects = await self.inspector.list_pending_effects(canary)
                if has_run() and not pending_effects:
                    return None
                state = (await self.inspector.read_listing()).states.get(canaries[-1])
                was_listed |= state is not None
                if state == "dead" and not has_run():
                    return "the second canary was dead-lettered before it reached the sink"
            if self._is_timed_out(timeout) and (pending_effects or not has_run()):
                if self.has_unique_jobs and not (was_listed or any(each.delivery_count for each in canaries)):
                    return (
                        f"the second canary was accepted, but was neither listed nor run {within}; "
                        "a uniqueness lock that is never released discards each enqueue"
                    )
                is_partial = any(canary.applied_count for canary in canaries)
                failure = "not every effect was applied for" if is_partial else "no worker ran"
                return f"{failure} the second canary {within}"
            interval = max(0.1, min(4 * interval, timeout - jobs.idle_seconds))

    async def _enqueue_canaries(self, timeout: float) -> list[TrackedJob]:
        """Offer canaries until one is accepted, and return them all. Return none after `timeout`."""
        clock, jobs = self.context.clock, self.jobs
        producers = list(filter(_is_available, self.actors.producers))
        for producer in producers:
            producer.is_retired = False
        canaries: list[TrackedJob] = []
        jobs.mark_progress()
        while not any(canary.answer == "ok" or canary.is_done for canary in canaries):
            if self._is_timed_out(timeout):
                return []
            # Each attempt costs real time, so they become rarer during a long outage.
            if canaries:
                await clock.wait_until(lambda: canaries[-1].is_done, min(jobs.idle_seconds, timeout) / 4)
            remaining = max(timeout - jobs.idle_seconds, 0.1)
            if not await clock.wait_until(lambda: any(each.is_ready for each in producers), remaining):
                continue
            canaries.append(next(each for each in producers if each.is_ready).offer_job(None))
            # An unresponsive producer is replaced, which ends this wait.
            await clock.wait_until(lambda: canaries[-1].answer)
        return canaries
