name: clean-restart
about: >-
  A store is restarted cleanly under a backlog. PostgreSQL, and a Redis that takes snapshots, lose nothing,
  and the same worker reconnects and finishes the jobs. A Redis that persists nothing loses the backlog.
claims: [clean-restart]
queue: redis-reliable-list
jobs: [{count: 1}, {count: 9, when: pause.fired}]
faults:
  - {id: pause, do: freeze, target: worker, at: before-effect, job: 1, until: restart.healed}
  - {id: restart, do: restart, target: redis, at: after-enqueue, job: 10}
expect: {restarts: 0}
cases:
  redis-in-memory:
    redis: {save: ""}
    expect: {lost: 9}
  redis-snapshots:
    redis: {save: 3600 1}
    remedies: redis-in-memory
  postgres:
    queue: postgres
    faults:
      - {id: pause, do: freeze, target: worker, at: before-effect, job: 1, until: restart.healed}
      - {id: restart, do: restart, target: postgres, at: after-enqueue, job: 10}
