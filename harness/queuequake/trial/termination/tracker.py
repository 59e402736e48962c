"""Keeps the snapshot on which termination is decided."""

from queuequake.trial.actors.group import ActorGroup
from queuequake.trial.commands.runner import STEP_TIMEOUT
from queuequake.trial.context import TrialContext
from queuequake.trial.inspection.snapshot import StoreSnapshot
from queuequake.trial.jobs.holdings import QueueBehaviour
from queuequake.trial.jobs.registry import JobRegistry
from queuequake.trial.nemesis.scheduler import Nemesis
from queuequake.trial.sink.deliveries import DeliveryHandler
from queuequake.trial.stores import StoreGroup
from queuequake.trial.termination.decision import ActivitySnapshot, ConsumerSnapshot, Timeouts
from queuequake.trial.virtual_time import VirtualTime
from queuequake.trial.workload import Workload


class ActivityTracker:
    def __init__(
        self,
        *,
        context: TrialContext,
        jobs: JobRegistry,
        actors: ActorGroup,
        stores: StoreGroup,
        deliveries: DeliveryHandler,
        workload: Workload,
        nemesis: Nemesis,
        behaviour: QueueBehaviour,
        virtual_time: VirtualTime,
        timeouts: Timeouts,
    ) -> None:
        self._context = context
        self._clock = context.clock
        self._jobs = jobs
        self._actors = actors
        self._stores = stores
        self._deliveries = deliveries
        self._workload = workload
        self._nemesis = nemesis
        self._behaviour = behaviour
        self._virtual_time = virtual_time
        self._timeouts = timeouts
        self.last_inspection: StoreSnapshot | None = None
        self.inspected_version = -1  # the context's `state_version` when that inspection began
        self._unfinished_job_count = 0
        self._changed_at = self._changed_at_active_time = 0.0
        self._excluded_progress_count, self._excluded_seconds = 0, 0.0

    @property
    def timeouts(self) -> Timeouts:
        has_restarted = any(worker.start_count > 1 for worker in self._actors.workers)
        recovery = self._timeouts.recovery + self._behaviour.boot_time * has_restarted
        observe = 0 if self._virtual_time.is_observation_exhausted() else self._timeouts.observe
        return Timeouts(recovery=recovery, observe=observe, lease=self._timeouts.lease)

    def is_timed_out(self) -> bool:
        idle_seconds = self._jobs.idle_seconds
        if idle_seconds > self._timeouts.recovery and idle_seconds > self.timeouts.recovery:
            return True
        return self._is_real_time_exhausted()

    def _is_real_time_exhausted(self) -> bool:
        # A duration that the scenario gives is waited for in any case.
        is_waiting = self._clock.is_active and self._clock.now() >= self._jobs.delayed_until
        return bool(self._clock.virtual) and is_waiting and self._virtual_time.is_wait_exhausted()

    def get_remaining_seconds(self) -> float:
        """Return the least time after which the trial can have timed out."""
        delay = max(self._jobs.delayed_until - self._clock.now(), 0)
        return delay or self.timeouts.recovery - self._jobs.idle_seconds

    def get_quiet_seconds(self) -> float:
        return self._clock.now() - max(self._jobs.progress_at, self._deliveries.last_delivery_at)

    def is_timeout_paused(self, elapsed_seconds: float) -> bool:
        """Whether a delay has yet to pass, or a restarted actor has yet to reach the store."""
        if self._clock.now() < self._jobs.delayed_until:
            return True
        is_worker_starting = any(
            each.traffic.has_ever_connected and not (each.traffic.is_connected or each.is_cut_off)
            for each in self._actors.workers
        )
        if not is_worker_starting and not any(producer.is_starting for producer in self._actors.producers):
            return False
        # A total since the last progress, or a worker that crashes as it starts would pause it forever.
        if self._excluded_progress_count != self._jobs.progress_count:
            self._excluded_progress_count, self._excluded_seconds = self._jobs.progress_count, 0.0
        self._excluded_seconds += elapsed_seconds
        return self._excluded_seconds < STEP_TIMEOUT

    def record_inspection(self, inspection: StoreSnapshot | None, state_version: int) -> None:
        """`inspection` is None if it failed. `state_version` is the context's when it began."""
        is_same = inspection == self.last_inspection and state_version == self.inspected_version
        if not (inspection and is_same) or "delayed" in inspection.states.values():
            self._changed_at, self._changed_at_active_time = self._clock.now(), self._clock.active_time
        self.last_inspection, self.inspected_version = inspection, state_version
        if inspection:
            self._jobs.mark_dead({job for job, state in inspection.states.items() if state == "dead"})
            self._jobs.unfinished -= self._jobs.find_deduplicated_jobs().keys() - inspection.states.keys()
            missing_count = len(inspection.list_missing(self._jobs))
            self._unfinished_job_count = inspection.count_unfinished_entries() + missing_count

    def take_snapshot(self) -> ActivitySnapshot:
        callers = (caller.actor for caller in self._deliveries.open_calls.values())
        return ActivitySnapshot(
            now=self._clock.now(),
            idle_seconds=self._jobs.idle_seconds,
            quiet_seconds=self.get_quiet_seconds(),
            is_real_time_exhausted=self._is_real_time_exhausted(),
            has_pending_work=not (self._workload.is_done and self._nemesis.is_done),
            has_failed_store=bool(self._stores.list_failed()),
            open_delivery_count=self._deliveries.provider_task_count
            + sum(not (actor and actor.is_frozen and actor.permanent_fault_count) for actor in callers),
            consumers=tuple(
                ConsumerSnapshot(
                    idle_since=actor.traffic.idle_since,
                    disrupted_at=actor.traffic.disrupted_at,
                    resumed_at=actor.traffic.resumed_at,
                    oldest_request_at=min(actor.list_pending_requests().values(), default=None),
                )
                for actor in self._actors.consumers
                if not actor.is_cut_off
            ),
            is_inspection_current=bool(self.last_inspection)
            and self.inspected_version == self._context.state_version,
            unfinished_job_count=self._unfinished_job_count,
            # An inspector that omits running jobs, or retries, shows an empty store before a redelivery.
            is_listing_complete=self._behaviour.has_inspector
            and not self._jobs.interrupted
            and (bool(self._behaviour.lists_running) or not self._nemesis.has_fired),
            unchanged_since=max(self._changed_at, self._jobs.delayed_until),
            unchanged_seconds=self._clock.active_time - self._changed_at_active_time,
        )
