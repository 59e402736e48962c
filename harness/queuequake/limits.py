"""Limits on input, each well above real use. docs/limits.md lists them for users."""

FILE_BYTES = 1 << 20
NESTING = 32
VALUES = 100_000  # in one file, once its aliases are expanded
CASES = 1_000
TRIALS = 10_000
JOBS = 1_000_000
ACTORS = 256
PARALLEL = 256  # trials at once
FAULTS = 100
ALLOW_ENTRIES = 1_000
CONFIG_FILES = 1_000  # that one store includes; together they may have FILE_BYTES
CONFIG_INCLUDE_DEPTH = 10  # as in PostgreSQL
DURATION = 24 * 3600.0
LOG_BYTES = 4 << 20
LINE_BYTES = 64 << 10
LISTING_BYTES = 128 << 20
SINK_REQUEST_BYTES = 64 << 10
MESSAGE_BYTES = 16 << 20  # of a request or a mail to a provider, and of the reply to `app.request`
EFFECTS = 32
NAME_CHARACTERS = 256
FOREIGN_KEYS = 10_000
BLOCKED_ADDRESSES = 200  # pairs of an actor and an address that a trial lists
HOST_NAMES = 60_000  # that a trial's app looks up
SINK_CALLS_PER_JOB = 100
SINK_CALLS = 200_000  # allowed beside those per job
