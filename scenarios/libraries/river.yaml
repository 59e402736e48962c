name: river
about: >-
  River against five faults, on its defaults, which are also its safest settings.
claims: [library-river]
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
jobs: 6
work: 300ms
# `RescueStuckJobsAfter` is 3,600 s from the fetch. The rescuer runs every 30 s, the first retry is due
# after 1 s, and the scheduler runs every 5 s. An upper bound on `recovery` includes 30 s for the new worker
# to start and run the other jobs.
recover_within: 65m
# The worker is one process, so `kill-child` would repeat the hour of `kill-before`.
cases:
  safest-kill-before:
    about: >-
      River records completions in batches, so a job that had finished may run again as well.
    faults: [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: &rescued {recovery: 3595..3670}
  safest-kill-after:
    faults: [{do: kill, target: worker, at: after-effect, job: 3}]
    expect: *rescued
  safest-partition:
    faults: [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
  safest-drop-reply:
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: JobGetAvailable, side: reply}}
    expect: *rescued
  safest-restart:
    faults: [{do: restart, target: postgres, at: before-effect, job: 3, for: 2s}]
