name: incident-long-transaction
about: >-
  One long transaction keeps dead rows in the queue's index, and claims slow down though no job is lost. Once it ends,
  VACUUM restores their speed. A stand-in for https://brandur.org/postgres-queues
claims: [incident-long-transaction]
queue: {name: postgres, timeout: 30s}
# Commits that waited for the disk would blur the time of a claim.
postgres: {synchronous_commit: off}
jobs: [{count: 30, when: vacuum.fired}]
x-faults:
  - &report {id: report, do: exec, target: postgres, time: 0s, sql: BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1}
  # Earlier traffic, far faster than workers could make it.
  - &traffic
    id: traffic
    do: exec
    target: postgres
    when: report.fired
    idle: true
    sql: INSERT INTO jobs (key) SELECT '' FROM generate_series(1, 60000); DELETE FROM jobs WHERE key = ''
  - &vacuum {id: vacuum, do: exec, target: postgres, idle: true, sql: VACUUM jobs}
cases:
  still-open:
    faults:
      - {<<: *report, for: forever}
      - *traffic
      - {<<: *vacuum, when: traffic.fired}
    expect: {dead_tuples: ">= 60000"}
  ended:
    faults:
      - {<<: *report, until: traffic.fired, idle: true}
      - *traffic
      - {<<: *vacuum, when: report.healed}
    remedies: still-open
    expect: {dead_tuples: "< 200", query_time: "< 0.5 * still-open"}
