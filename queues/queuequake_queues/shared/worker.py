"""The worker loop that every reference queue shares."""

import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import queuequake

from queuequake_queues.shared.steps import Job, Steps

RECONNECT_DELAY = 0.05


@contextmanager
def recover_from_store_errors(steps: Steps[Any]) -> Iterator[None]:
    """Handle a store error and wait `RECONNECT_DELAY`. A later `sweep` reclaims unacknowledged jobs."""
    try:
        yield
    except steps.errors as error:
        steps.handle_store_error(error)
        time.sleep(RECONNECT_DELAY)


class Worker:
    def __init__(self, steps: Steps[Any]) -> None:
        self.steps = steps
        self.claimed_jobs: Sequence[Job] = ()
        self.renewed_at = 0.0
        self.waiting = False
        self.stopping = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self.stop)
        if interval := self.steps.options.heartbeat_interval:
            threading.Thread(target=self.send_heartbeats, args=(interval,), daemon=True).start()
        while not self.stopping:
            with recover_from_store_errors(self.steps):
                self.steps.sweep()
                self.process_until(deadline=time.monotonic() + self.steps.options.poll)

    def process_until(self, deadline: float) -> None:
        """Run jobs until `deadline`, when the next sweep is due, or until the queue is idle."""
        previous_claim_had_jobs = False
        while not self.stopping:
            if jobs := self.steps.claim():
                self.process_jobs(jobs)
            else:
                self.wait_for_jobs()
            if not (jobs or previous_claim_had_jobs) or time.monotonic() >= deadline:
                return
            previous_claim_had_jobs = bool(jobs)

    def process_jobs(self, jobs: Sequence[Job]) -> None:
        self.renewed_at = time.monotonic()
        self.claimed_jobs = jobs
        try:
            for job in jobs:
                queuequake.point("after-claim", job.key)
                self.steps.work(job)
        finally:
            self.claimed_jobs = ()

    def wait_for_jobs(self) -> None:
        self.waiting = True
        try:
            if not self.stopping:
                self.steps.wake()
        finally:
            self.waiting = False

    def stop(self, *_: object) -> None:
        """Handle SIGTERM: finish the claimed jobs, and claim no more."""
        self.stopping = True
        if self.waiting:
            sys.exit()

    def send_heartbeats(self, interval: float) -> None:
        """Renew the leases of claimed jobs every `interval` seconds. Shorter jobs need no heartbeat."""
        # Use separate connections: the worker's may be in a request or a transaction.
        steps = type(self.steps)(self.steps.options, self.steps.queries)
        while True:
            jobs = self.claimed_jobs
            remaining = self.renewed_at + interval - time.monotonic() if jobs else interval
            if remaining > 0:
                time.sleep(remaining)
                continue
            with recover_from_store_errors(steps):
                steps.heartbeat(jobs)
                self.renewed_at = time.monotonic()
