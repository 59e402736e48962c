"""The result of one inspection."""

from dataclasses import dataclass, field

from queuequake.extend import State
from queuequake.history.events import StoreInspected, TerminationReason
from queuequake.trial.jobs.registry import JobRegistry, TrackedJob


@dataclass
class StoreSnapshot:
    """Names that belong to no job of this trial are left out."""

    states: dict[TrackedJob, State] = field(default_factory=dict)
    unreadable_count: int = 0
    ambiguous: dict[TrackedJob, str] = field(default_factory=dict)  # with the task that may hold the job
    # A different task for the same job, such as a reminder, that is due later. It does not hold the job.
    follow_ups: dict[TrackedJob, str] = field(default_factory=dict)
    committed: set[TrackedJob] | None = None
    # From the app's own records, by effect. None is the effect without a name, which the sink sees too.
    effect_counts: dict[str | None, dict[TrackedJob, int]] = field(default_factory=dict)

    def add_entry(self, job: TrackedJob, state: State) -> None:
        # A job may be listed twice, as a dead letter and as its replay.
        if state != "dead" or job not in self.states:
            self.states[job] = state

    def count_unfinished_entries(self) -> int:
        """Count the entries that are, or may be, a job that can still run. Apps replay dead letters."""
        listed_count = sum(not (job.is_canary and state == "dead") for job, state in self.states.items())
        return listed_count + self.unreadable_count + len(self.ambiguous) + len(self.follow_ups)

    def list_missing(self, jobs: JobRegistry) -> list[TrackedJob]:
        """Return the accepted jobs that are neither done, listed nor deduplicated."""
        committed = (job for job in self.committed or () if job.answer in (None, "unknown"))
        deduplicated = jobs.find_deduplicated_jobs()
        unlisted = [
            job for job in (*jobs.accepted, *committed) if job not in self.states and job not in deduplicated
        ]
        if None in self.effect_counts:
            return [job for job in unlisted if job not in self.effect_counts[None]]
        counts = self.effect_counts.values()
        return [
            job for job in unlisted if not job.is_done or (counts and any(job not in each for each in counts))
        ]

    def build_event(
        self, now: float, idle_seconds: float, reason: TerminationReason, cut_short: str | None
    ) -> StoreInspected:
        effects = {
            name: {job.key: count for job, count in counts.items() if not job.is_canary}
            for name, counts in self.effect_counts.items()
        }
        committed = sorted(job.key for job in self.committed or () if not job.is_canary)
        return StoreInspected(
            now,
            held={job.key: state for job, state in self.states.items() if not job.is_canary},
            unreadable=self.unreadable_count,
            committed=None if self.committed is None else committed,
            effects=effects.get(None),
            named_effects={name: counts for name, counts in effects.items() if name},
            waited=round(idle_seconds, 3),
            reason=reason,
            cut_short=cut_short,
            follow_ups=sorted(set(self.follow_ups.values())),
            ambiguous={job.key: task for job, task in self.ambiguous.items()},
        )
