name: redis-power-cut
about: >-
  The power fails after two and a half seconds of enqueues. `appendfsync always` keeps every job,
  `everysec` loses at most about the last second's, and `no` loses them all.
claims: [redis-aof-always, redis-aof-everysec, redis-aof-no, kill-is-not-power-loss]
queue: redis-stream
redis: {appendonly: yes}
jobs: 250
rate: 100
faults:
  - {id: cut, do: power-loss, target: redis, at: after-enqueue, job: 250}
  - {do: start, target: worker, when: cut.healed}
cases:
  always:
    redis: {appendfsync: always}
    remedies: "no"
  everysec:
    redis: {appendfsync: everysec}
    # The cut may come just after an fsync, and then takes nothing.
    trials: 2
    expect: {lost: "<= 150"}
    expect_some: {lost: ">= 1"}
  "no":
    redis: {appendfsync: no}
    expect: {lost: 250}
