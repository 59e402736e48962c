name: enqueue-after-commit
about: >-
  A hook that publishes after the commit loses the job if the producer dies first or Redis is down, while the
  order stands. An outbox keeps the job through both faults.
claims: [enqueue-after-commit, outbox]
queue: dual-write
jobs: 3
cases:
  producer-dies:
    faults: &kill
      - {do: kill, target: producer, at: after-commit, job: 2}
    expect: {lost: 1, once: 2}
  producer-dies-outbox:
    queue: outbox
    faults: *kill
    remedies: producer-dies
    expect: {unaccepted: 0}
  redis-down:
    # A clean restart of a persistent Redis, so that only the publish can lose a job.
    redis: &persistent {appendonly: yes}
    faults: &outage
      - {do: restart, target: redis, at: before-commit, job: 3, until: answered.healed}
      - {id: answered, do: mark, target: producer, at: after-enqueue, job: 3, for: 200ms}
    expect: {lost: 1, unaccepted: 0}
  redis-down-outbox:
    queue: outbox
    redis: *persistent
    faults: *outage
    remedies: redis-down
    expect: {unaccepted: 0}
