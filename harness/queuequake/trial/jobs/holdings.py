"""The jobs that an actor holds, as far as the sink and the tap show them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from queuequake.scenario.roles import Role
from queuequake.stores.wire import Exchange
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob

_HISTORY_LENGTH = 256


@dataclass
class QueueBehaviour:
    """What the first canary and the consumers' traffic have shown of the queue."""

    has_inspector: bool = True
    # Whether `inspect` lists a running job, so that an acknowledgement follows its effect. None if unknown.
    lists_running: bool | None = None
    boot_time: float = 0.0
    roles_with_keys: set[Role] = field(default_factory=set)  # whose fetches return the key as plain text
    poll_shapes: set[str] = field(default_factory=set)  # requests that found nothing, or blocked while idle
    job_shapes: set[str] = field(default_factory=set)  # requests whose data was followed by a delivery


class Holdings:
    def __init__(self, jobs: JobRegistry, behaviour: QueueBehaviour, role: Role) -> None:
        self._jobs = jobs
        self._behaviour = behaviour
        self._role = role
        self.open_calls: list[TrackedJob] = []  # deliveries and enqueues
        self._received: dict[TrackedJob, int] = {}  # with its delivery count when its key was in a reply
        self._claimed: set[TrackedJob] = set()  # those whose key it has then sent
        self._unacknowledged: dict[TrackedJob, float] = {}  # with the time at which its delivery ended
        self._last_acquired: tuple[float, TrackedJob] | None = None
        # Used only where keys are not visible: the replies with their shapes, and the deliveries.
        self._replies: deque[tuple[float, str, bool]] = deque(maxlen=_HISTORY_LENGTH)
        self._call_times: deque[float] = deque(maxlen=_HISTORY_LENGTH)

    def open_call(self, job: TrackedJob, now: float) -> None:
        self.open_calls.append(job)
        job.open_call_count += 1
        since = max(job.offered_at, self._call_times[-1] if self._call_times else 0)
        for t, shape, is_empty in reversed(self._replies):
            if t < since:
                break
            if not is_empty:
                self._behaviour.job_shapes.add(shape)
        self._call_times.append(now)
        self._last_acquired = now, job

    def close_call(self, job: TrackedJob, now: float, *, is_delivery: bool) -> None:
        self.open_calls.remove(job)
        job.open_call_count -= 1
        self._release_job(job)
        if is_delivery:
            job.available_at = now
            if self._behaviour.lists_running:
                self._unacknowledged[job] = now

    def _release_job(self, job: TrackedJob) -> None:
        if self._received.pop(job, None) is not None:
            job.receiver_count -= self._role.runs_jobs
            self._claimed.discard(job)

    def scan_request(self, data: bytes) -> None:
        for job in self._jobs.find_keys(data) if self._received else ():
            # A relay never calls the sink. It sends the key to pass the job on.
            if not self._role.runs_jobs:
                self._release_job(job)
            elif job in self._received:
                self._claimed.add(job)

    def scan_reply(self, data: bytes, now: float) -> None:
        for job in self._jobs.find_keys(data):
            if job.is_canary:
                if not job.delivery_count:
                    self._behaviour.roles_with_keys.add(self._role)
            elif not job.is_done and job not in self._unacknowledged:
                job.receiver_count += self._role.runs_jobs and job not in self._received
                self._received[job] = job.delivery_count
                if self._is_taken(job, now):
                    self._last_acquired = now, job

    def _is_taken(self, job: TrackedJob, now: float) -> bool:
        """A reply may only have shown the job: one that is not due, or that another worker saw or ran too."""
        is_sole_receiver = job.receiver_count <= 1 or not self._role.runs_jobs
        is_undelivered = self._received[job] == job.delivery_count and not job.open_call_count
        return is_sole_receiver and is_undelivered and (job.due_at <= now or job in self._claimed)

    def record_exchange(self, exchange: Exchange, sent_at: float, now: float) -> None:
        if self._unacknowledged:
            self._unacknowledged = {job: end for job, end in self._unacknowledged.items() if end > sent_at}
        is_empty = exchange.reply == "empty"
        if is_empty and not self._role.runs_jobs:
            self._received.clear()
        if self._role not in self._behaviour.roles_with_keys and (is_empty or exchange.reply == "value"):
            if is_empty:
                self._behaviour.poll_shapes.add(exchange.shape)
            self._replies.append((now, exchange.shape, is_empty))

    def clear(self) -> None:
        """Called when the actor's process has exited."""
        if self._behaviour.lists_running:
            held = (*self.open_calls, *self._unacknowledged)
            self._jobs.interrupted.update(job for job in held if job.is_done and not job.is_canary)
        for job in list(self._received):
            self._release_job(job)
        self._unacknowledged.clear()
        self._replies.clear()

    def list_observed(self, now: float) -> list[TrackedJob]:
        """Return the jobs that the actor was seen to take, and has not finished."""
        received = (
            job for job in self._received if job in self._jobs.unfinished and self._is_taken(job, now)
        )
        held = dict.fromkeys([*self.open_calls, *received, *self._unacknowledged])
        return [job for job in held if not job.is_canary]

    def list_acquired(self, since: float) -> list[TrackedJob]:
        """Return the last job that the actor took, if that was at `since` or later."""
        acquired_at, job = self._last_acquired or (0, None)
        return [job] if job and not job.is_canary and acquired_at >= since else []

    def infer_fetched(self, pending_requests: Iterable[Exchange]) -> list[TrackedJob]:
        """Where keys are not visible, return the oldest waiting job if the worker has fetched one since.

        It has if the polls that fetch jobs returned data more often than it called the sink, or if it has
        not polled again since one returned data, as when it works through a batch.
        """
        behaviour = self._behaviour
        if self._role in behaviour.roles_with_keys:
            return []
        waiting = self._jobs.list_waiting(include_retries=True)
        if not (job := min(waiting, key=lambda job: job.available_at, default=None)):
            return []
        shapes = (
            behaviour.poll_shapes & behaviour.job_shapes if self._role.runs_jobs else behaviour.poll_shapes
        )
        polls = [
            is_empty for t, shape, is_empty in self._replies if t >= job.available_at and shape in shapes
        ]
        call_count = sum(t >= job.available_at for t in self._call_times)
        is_polling = any(request.shape in shapes for request in pending_requests)
        is_in_batch = bool(polls) and not polls[-1] and not is_polling
        # A relay makes no calls to count.
        return [job] if is_in_batch or (self._role.runs_jobs and polls.count(False) > call_count) else []
