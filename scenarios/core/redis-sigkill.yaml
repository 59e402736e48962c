name: redis-sigkill
about: >-
  SIGKILL takes Redis but leaves the kernel's page cache, so all three `appendfsync` settings keep the
  backlog. Only redis-power-cut tells them apart.
claims: [kill-is-not-power-loss]
queue: redis-stream
redis: {appendonly: yes}
jobs: 20
faults:
  # The pause lets a running fsync end, since `everysec` holds its writes back until then.
  - {id: crash, do: kill, target: redis, when: enqueued, time: 300ms}
  - {do: start, target: worker, when: crash.healed}
expect: {unaccepted: 0}
cases:
  always: {redis: {appendfsync: always}}
  everysec: {redis: {appendfsync: everysec}}
  "no": {redis: {appendfsync: no}}
