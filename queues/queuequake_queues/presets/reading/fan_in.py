"""Stored results that an unfinished job will receive. They can be the only record of a job's key."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from queuequake.extend import Entry, State

from queuequake_queues.presets.reading import payloads


class Consumer(NamedTuple):
    """The job that will receive a result."""

    state: State
    task: object


class Consumers[ResultId](dict[ResultId, Consumer]):
    """The consumer of each result, or group of results, that an unfinished job refers to."""

    def register(self, result_id: ResultId, state: State, task: object) -> None:
        """Record that a job in `state` must finish before `task` receives `result_id`."""
        if state != "dead" or result_id not in self:
            self[result_id] = Consumer("dead" if state == "dead" else "delayed", task)


def build_result_entry(consumer: Consumer, result: object) -> Entry:
    """Build the entry of a decoded result, or of `payloads.UNREADABLE`."""
    if result is payloads.UNREADABLE:
        return Entry(consumer.state, None)
    # A task name of its own, because the indexes of its values are not those of the task's arguments.
    return payloads.build_entry(consumer.state, result, task=f"{consumer.task} (input)")


def list_jobs_and_results[ResultId](
    list_jobs: Callable[[Consumers[ResultId]], Iterator[Entry]],
    list_results: Callable[[Consumers[ResultId]], Iterator[Entry]],
) -> Iterator[Entry]:
    """Yield the jobs, which register the results that they refer to, and then those results."""
    consumers = Consumers[ResultId]()
    yield from list_jobs(consumers)
    yield from list_results(consumers)
    if consumers:
        # A chord that completed in the meantime has moved its results into the callback's message.
        yield from list_jobs(Consumers())
