name: long-transaction
about: >-
  While an old transaction stays open, VACUUM removes none of the row versions that finished jobs leave behind,
  and each claim has to step over them.
claims: [long-transaction]
queue: {name: postgres, timeout: 30s}
# Commits that waited for the disk would blur the time of a claim.
postgres: {synchronous_commit: off}
jobs: [{count: 30, when: vacuum.fired}]
x-traffic:
  # Earlier traffic, far faster than workers could make it.
  - &traffic
    id: traffic
    do: exec
    target: postgres
    when: old.fired
    idle: true
    sql: INSERT INTO jobs (key) SELECT '' FROM generate_series(1, 60000); DELETE FROM jobs WHERE key = ''
  - &vacuum {id: vacuum, do: exec, target: postgres, when: traffic.fired, idle: true, sql: VACUUM jobs}
cases:
  open:
    faults:
      - {id: old, do: exec, target: postgres, time: 0s, for: forever, sql: BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1}
      - *traffic
      - *vacuum
    expect: {dead_tuples: ">= 60000", query_time: "> 2 * committed"}
  committed:
    faults:
      - {id: old, do: exec, target: postgres, time: 0s, for: forever, sql: BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; COMMIT}
      - *traffic
      - *vacuum
    remedies: open
    expect: {dead_tuples: "< 200"}
