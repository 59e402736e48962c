name: redis-random-cut
about: >-
  The power fails at a random moment of a steady 100 enqueues a second. `appendfsync everysec` loses
  anything from nothing to about a second of them. It is also the scenario to give to `compare`.
claims: [redis-aof-everysec]
queue: redis-stream
redis: {appendonly: yes, appendfsync: everysec}
jobs: 250
rate: 100
trials: 4
faults:
  # The range is one whole period of the fsync.
  - {id: cut, do: power-loss, target: redis, time: 1.4s..2.4s}
  - {do: start, target: worker, when: cut.healed}
expect: {lost: "<= 135"}
expect_some: {lost: ">= 1"}
