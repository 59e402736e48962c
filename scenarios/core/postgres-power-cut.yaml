name: postgres-power-cut
about: >-
  With its defaults PostgreSQL keeps every committed job through a crash or a power cut. With
  `synchronous_commit` off it loses jobs that it had acknowledged.
claims: [postgres-durable, postgres-relaxed]
queue: postgres
jobs: 20
faults:
  - {id: cut, do: power-loss, target: postgres, at: after-enqueue, job: 20}
  - {do: start, target: worker, when: cut.healed}
cases:
  synchronous-commit-on:
    postgres: {synchronous_commit: on}
    remedies: synchronous-commit-off
  synchronous-commit-off:
    # The default of 200ms leaves the same window, but one that a cut can miss.
    postgres: {synchronous_commit: off, wal_writer_delay: 10s}
    expect: {lost: ">= 1"}
  sigkill:
    faults:
      - {id: crash, do: kill, target: postgres, at: after-enqueue, job: 20}
      - {do: start, target: worker, when: crash.healed}
