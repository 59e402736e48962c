name: snapshots-only
about: >-
  Ten jobs are in a snapshot and then finish, and ten more are enqueued. A crash takes Redis back to the
  snapshot: the finished jobs run again, and the new ones are gone.
claims: [redis-rdb]
queue: {name: redis-stream, lease: 500ms}
jobs: [10, {count: 10, when: finished.fired}]
faults:
  - {id: snapshot, do: exec, target: redis, command: SAVE, at: after-enqueue, job: 10}
  - {do: start, target: worker, when: snapshot.fired}
  - {id: finished, do: kill, target: worker, at: after-ack, job: 10, until: crash.healed}
  - {id: crash, do: kill, target: redis, at: after-enqueue, job: 20}
cases:
  snapshots:
    redis: {appendonly: no, save: 3600 1}
    expect: {lost: 10, absorbed: 10}
  append-only-file:
    redis: {appendonly: yes, appendfsync: always}
    expect: {once: 20}
    remedies: snapshots
