name: incident-stream-deleted
about: >-
  A dead worker's entry is trimmed from the stream, so XAUTOCLAIM has no job to hand over. Redis 6.2 keeps the id
  pending, which blocks trimming; 7 clears it, and the job is lost on both. A stand-in for
  https://github.com/redis/redis/issues/10198
claims: [incident-stream-deleted]
queue: redis-stream
jobs:
  - {count: 1}
  - {count: 10, when: crash.healed}
faults:
  # For longer than the lease, so that the worker's first sweep meets the pending id.
  - {id: crash, do: kill, target: worker, at: before-effect, job: 1, until: trim.healed}
  - {id: trim, do: exec, target: redis, when: crash.fired, command: XTRIM jobs MAXLEN 0, for: 300ms}
  # A worker trims when it next sweeps.
  - {do: mark, target: worker, when: acked.fired, wire: {match: "step:trim", side: reply, reply: value}}
  - {id: acked, do: mark, target: worker, at: after-ack, job: 11}
cases:
  redis-6:
    server: {redis: "6.2"}
    expect: {lost: 1, stream_length: 10}
  redis-7:
    remedies: redis-6
    expect: {lost: 1, stream_length: "<= 1"}
