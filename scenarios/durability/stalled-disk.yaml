name: stalled-disk
about: >-
  While an fsync is stuck, `appendfsync everysec` keeps new writes in its own memory for up to two seconds
  and still acknowledges them, so a mere SIGKILL loses them. `always` stops acknowledging instead.
claims: [redis-slow-disk]
queue: redis-stream
redis: {appendonly: yes}
rate: 50
faults:
  - {id: stall, do: slow-disk, target: redis, delay: 1h, at: after-enqueue, job: 5, until: crash.fired}
  # By then that second's fsync has begun, and the two seconds are not over.
  - {id: crash, do: kill, target: redis, when: stall.fired, time: 1.9s}
  - {do: start, target: worker, when: crash.healed}
cases:
  everysec:
    redis: {appendfsync: everysec}
    jobs: 120
    expect: {lost: ">= 1"}
  always:
    redis: {appendfsync: always}
    jobs: 20
    expect: {unknown_enqueues: ">= 1"}
    remedies: everysec
