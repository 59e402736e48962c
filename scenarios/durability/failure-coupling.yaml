name: failure-coupling
about: >-
  While the database is down, a queue inside it accepts nothing, and a queue on Redis accepts and runs every
  job. The price is that Redis also fails by itself: orders then commit, and their jobs are lost.
claims: [failure-coupling]
postgres: {}
jobs: [5, {count: 5, when: down.fired}]
faults:
  - {id: down, do: kill, target: postgres, at: after-ack, job: 5, until: outage.fired}
  - {id: outage, do: mark, target: producer, at: before-enqueue, job: 10}
cases:
  postgres-queue:
    queue: postgres
    expect: {unaccepted: 4..5}
  redis-queue:
    queue: redis-stream
    faults:
      # This queue does not use the database, which stays down until the last job has run.
      - {id: down, do: kill, target: postgres, at: after-ack, job: 5, until: outage.fired, idle: true}
      - {id: outage, do: mark, target: worker, at: after-effect, job: 10}
    expect: {unaccepted: 0}
    remedies: postgres-queue
  redis-down:
    queue: dual-write
    redis: {appendonly: yes, appendfsync: always}
    faults:
      - {id: down, do: kill, target: redis, at: after-ack, job: 5, until: outage.fired}
      - {id: outage, do: mark, target: producer, at: after-enqueue, job: 10}
    expect: {unaccepted: 0, lost: 5}
