"""Evidence that a ref belongs to a job: in an enqueue's traffic, and in a preset's entries."""

import struct
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from queuequake.extend import Entry
from queuequake.scenario.model import Batch
from queuequake.trial.clock import TrialClock
from queuequake.trial.inspection.entries import EntryMatcher, summarize_entry
from queuequake.trial.jobs.refs import EnqueueTraffic
from queuequake.trial.jobs.registry import JobRegistry

UUID = uuid.UUID(int=0x1234 << 64)


def encode_row(value):
    return b"D" + struct.pack("!ihi", 10 + len(value), 1, len(value)) + value


@pytest.mark.parametrize(
    ("request_bytes", "reply_bytes", "ref", "expected"),
    [
        (b"INCR rows", b":7\r\n", "7", True),
        (b"INCR rows", b":17\r\n", "7", False),
        (b"LPUSH ready 7", b"+OK\r\n", "7", False),
        (b"", encode_row(b"7"), "7", True),
        (b"", encode_row((7).to_bytes(8)), "7", True),
        (b"", b"1\0\0\0\x042\0\0\0\x04C\0\0\0\x0fINSERT 0 2\0", "2", False),
        (f"LPUSH ready {UUID}".encode(), b"", str(UUID), True),
        (b"B" + UUID.bytes, b"", str(UUID), True),
    ],
)
def test_traffic_contains_ref(request_bytes, reply_bytes, ref, expected):
    traffic = EnqueueTraffic()
    traffic.add_request(request_bytes)
    traffic.add_reply(reply_bytes)
    assert traffic.contains_ref(ref) is expected


@settings(derandomize=True)
@given(st.text(min_size=1))
def test_empty_traffic_contains_no_ref(ref):
    assert not EnqueueTraffic().contains_ref(ref)


class Listing:
    """Nine jobs with the refs 2 to 10, after a canary with the ref 1 that was seen as `canary_entry`."""

    def __init__(self, canary_entry, baseline=()):
        self.jobs = JobRegistry(TrialClock(), lambda event: None)
        self.matcher = EntryMatcher(self.jobs)
        self.match(*baseline)
        self.jobs.close_enqueue(self.jobs.create_job(None, "producer-1"), "ok", "1")
        self.match(canary_entry, *baseline)
        self.matcher.is_calibrating = False
        for ref in range(2, 11):
            self.jobs.close_enqueue(self.jobs.create_job(Batch(count=9), "producer-1"), "ok", str(ref))

    def match(self, *entries):
        summaries = [summarize_entry(entry, self.jobs.key_pattern, set(self.jobs.refs)) for entry in entries]
        return [
            ([job.ref for job in jobs], [job.ref for job in candidates])
            for _, jobs, candidates in self.matcher.match_entries(summaries)
        ]


def make_entry(task, *values):
    return Entry("ready", list(map(str, values)), task=task)


def test_a_short_ref_counts_only_in_the_argument_that_held_the_canary():
    listing = Listing(make_entry("charge", 1, 3))
    assert listing.match(make_entry("charge", 5, 7)) == [(["5"], [])]
    assert listing.match(make_entry("cleanup", 7)) == [([], ["7"])]


def test_a_constant_argument_that_equals_the_canary_ref_names_no_job():
    assert Listing(make_entry("charge", 1, 1)).match(make_entry("charge", 5, 1)) == [(["5"], [])]


@pytest.mark.parametrize("days", [1, 7])
def test_an_entry_older_than_the_jobs_is_unrelated(days):
    cleanup = make_entry("cleanup", days)
    assert Listing(make_entry("charge", 1), baseline=[cleanup]).match(cleanup) == [([], [])]
