name: river-leader-change
about: >-
  Only River's leader inserts periodic jobs, and a new leader starts the schedule afresh, so a tick that falls due
  during the election is missed. RunOnStart with a unique job makes up for it.
claims: [river-leader-change]
requires:
  go:
    - github.com/riverqueue/river@v0.51.2
    - github.com/riverqueue/river/rivermigrate@v0.51.2
    - github.com/riverqueue/river/riverdriver/riverpgxv5@v0.51.2
    - github.com/jackc/pgx/v5/pgxpool@v5.14.1
app:
  cwd: apps/river
  setup: go run . setup
  worker: go run . worker
  producer: go run . producer
  inspect: river
postgres: {}
jobs: 0
workers: 2
observe: 1s
periodic: {cron: "* * * * *", for: 4m}
faults:
  # worker-2 starts late, so that worker-1 is the leader. RunOnStart may make the first tick, at any time.
  - {id: first, do: mark, target: worker, time: 30s, at: after-effect, job: any}
  - {do: start, target: worker-2, when: first.fired}
  - {do: kill, target: worker-1, when: first.fired, time: 56s, for: forever}
cases:
  leader-only:
    expect: {ticks_missed: 1}
  run-on-start:
    app: {env: {RUN_ON_START: "1"}}
    remedies: leader-only
