name: worker-clock-ahead
about: >-
  A worker's clock is two minutes ahead. Its reaper sees a live 30 s lease as expired, despite heartbeats, and
  it runs the job a second time. A reaper that reads the database's clock is unaffected.
claims: [worker-clock-ahead]
queue: {name: postgres, lease: 30s, poll: 1s}
sink: plain
jobs: 1
work: 20s
workers: 2
faults:
  - {do: clock-skew, target: worker-2, by: 2m, time: 0s}
  - {do: start, target: worker-2, at: after-claim}
cases:
  worker-clock: {queue: {sweep: worker-clock}, expect: {applied_twice: 1}}
  database-clock: {remedies: worker-clock, expect: {duplicates: 0}}
