name: fsync-cost
about: >-
  Under `appendfsync always` each enqueue waits for an fsync, and under `everysec` none does. Each fsync
  is made to take 200ms here, so that the result is the same on any disk.
claims: [redis-aof-always]
queue: redis-stream
redis: {appendonly: yes}
jobs: 5
faults:
  - &disk {do: slow-disk, target: redis, delay: 200ms, at: before-enqueue, job: 1, until: enqueued}
  - &backlog {do: start, target: worker, when: enqueued}
cases:
  always:
    redis: {appendfsync: always}
    expect: {enqueue_p50: ">= 190ms"}
  everysec:
    redis: {appendfsync: everysec}
    # The enqueues end before the next fsync is due.
    faults: [{<<: *disk, idle: true}, *backlog]
    expect: {enqueue_p50: "< 0.5 * always"}
    remedies: always
