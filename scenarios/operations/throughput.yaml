name: throughput
about: >-
  Redis, which syncs its log once a second, carries more small jobs than PostgreSQL, which syncs each commit. When Redis
  syncs each write too, most of its lead goes. Each fsync is made to take 20 ms, so that no disk hides its cost.
claims: [throughput]
jobs: 20
x-disk: &disk {do: slow-disk, delay: 20ms, time: 0s, for: forever}
cases:
  postgres:
    queue: {name: postgres, enqueue: no-order}
    faults: [{<<: *disk, target: postgres}]
  redis-everysec:
    queue: redis-stream
    redis: {appendonly: yes, appendfsync: everysec}
    # The load may end before the next fsync is due.
    faults: [{<<: *disk, target: redis, idle: true}]
    expect: {throughput: "> 2 * postgres"}
  redis-always:
    queue: redis-stream
    redis: {appendonly: yes, appendfsync: always}
    faults: [{<<: *disk, target: redis}]
    expect: {throughput: "< 2 * postgres"}
