name: latency-outlasts-lease
about: >-
  A worker's ack and heartbeats take longer to arrive than its lease lasts, so a second worker runs the
  finished job again. A lease that is longer than the delay prevents it.
claims: [partition-worker]
queue: redis-stream
workers: 2
jobs: 1
faults:
  - do: toxic
    target: worker
    type: latency
    stream: upstream
    attributes: {latency: 1500ms, jitter: 100ms}
    at: after-effect
    for: 1.5s
cases:
  short-lease:
    queue: {lease: 250ms}
    expect: {absorbed: 1}
  long-lease:
    queue: {lease: 20s}
    expect: {duplicates: 0}
    remedies: short-lease
