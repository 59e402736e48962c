name: lease-batch
about: >-
  Each job takes a fifth of the lease, but a worker that reads ten at once starts ten leases. The last ones run
  out while they wait, and a second worker takes them. Read one by one, no job runs twice.
claims: [lease-batch]
queue: {name: redis-stream, lease: 750ms, heartbeat: off}
jobs: 10
work: 150ms
workers: 2
faults:
  - {do: start, target: workers, when: enqueued}
cases:
  ten-at-once: {queue: {batch: 10}, expect: {duplicates: ">= 1"}}
  one-by-one: {remedies: ten-at-once, expect: {duplicates: 0}}
