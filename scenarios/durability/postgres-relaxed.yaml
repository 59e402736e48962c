name: postgres-relaxed
about: >-
  Each way of making PostgreSQL faster loses jobs that it had acknowledged. `fsync=off` needs a power cut
  for that. An unlogged table and `synchronous_commit=off` need only a crash of the server.
claims: [postgres-relaxed]
queue: postgres
jobs: 20
x-crash: &crash
  - {id: down, do: kill, target: postgres, when: enqueued}
  - {do: start, target: worker, when: down.healed}
faults:
  - {id: down, do: power-loss, target: postgres, when: enqueued}
  - {do: start, target: worker, when: down.healed}
cases:
  fsync-off:
    postgres: {fsync: off}
    expect: {lost: 20}
  fsync-on:
    expect: {once: 20}
    remedies: fsync-off
  unlogged:
    queue: {unlogged: on}
    faults: *crash
    expect: {lost: 20}
  logged:
    faults: *crash
    expect: {once: 20}
    remedies: unlogged
  synchronous-commit-off:
    # The default of 200ms leaves the same window, but one that a crash can miss.
    postgres: {synchronous_commit: off, wal_writer_delay: 10s}
    faults: *crash
    expect: {lost: ">= 1"}
