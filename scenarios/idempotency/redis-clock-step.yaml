name: redis-clock-step
about: >-
  Redis measures expiry on its wall clock. When that steps two minutes forward, a live worker's 30 s lock on
  its job expires before the next heartbeat, and a second worker runs the job too. A lock that outlasts the
  step prevents that. An idempotent effect is safe for a step of any size.
claims: [redis-clock-step]
queue: {name: redis-reliable-list, lease: 30s, poll: 1s}
sink: plain
jobs: 1
work: 20s
workers: 2
faults:
  # Between two heartbeats, which are 10 s apart.
  - {do: clock-skew, target: redis, by: 2m, time: 3s}
cases:
  lock-expires: {expect: {applied_twice: 1}}
  longer-lock: {remedies: lock-expires, queue: {lease: 5m}, expect: {duplicates: 0}}
  idempotent-effect: {remedies: lock-expires, sink: idempotent, expect: {absorbed: 1}}
