name: lease-too-short
about: >-
  Nothing fails, but a job takes twice as long as its lease, so a second worker starts it too. Heartbeats keep
  it with the first.
claims: [lease-too-short]
queue: {name: redis-stream, lease: 750ms}
jobs: 1
work: 1.5s
workers: 2
cases:
  no-heartbeat: {queue: {heartbeat: off}, expect: {duplicates: ">= 1"}}
  heartbeat: {remedies: no-heartbeat, expect: {duplicates: 0}}
