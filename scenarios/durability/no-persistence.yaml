name: no-persistence
about: >-
  With neither snapshots nor an append-only file, even a clean restart of Redis loses the whole backlog.
claims: [redis-no-persistence]
queue: redis-stream
jobs: 20
faults:
  - {id: restart, do: restart, target: redis, when: enqueued}
  - {do: start, target: worker, when: restart.healed}
cases:
  memory-only:
    redis: {save: "", appendonly: no}
    expect: {lost: 20}
  append-only-file:
    redis: {save: "", appendonly: yes}
    expect: {once: 20}
    remedies: memory-only
