name: procrastinate
about: >-
  Procrastinate against six faults, on its defaults and on its safest settings: a periodic task that
  retries stalled jobs every minute.
claims: [library-procrastinate]
requires:
  pip: [procrastinate==3.12.0, "psycopg[binary]==3.3.11"]
app:
  cwd: apps
  setup: python -m procrastinate --app procrastinate_starter.app schema --apply
  worker: python -m procrastinate --app procrastinate_starter.app worker
  enqueue: procrastinate_starter:send
  inspect: procrastinate
postgres: {}
jobs: 6
work: 300ms
# A job is stalled 30 s after its worker's last heartbeat, which is sent every 10 s. The upper bound on
# `recovery` adds the reaper's minute, and 30 s for the new worker to start and run the other jobs.
recover_within: 15m
cases:
  defaults-kill-before:
    app: &defaults {env: {SETTINGS: defaults}}
    faults: &kill-before [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: {stranded: 1}
  safest-kill-before:
    faults: *kill-before
    expect: &reaped {recovery: 20..120}
  defaults-kill-after:
    app: *defaults
    faults: &kill-after [{do: kill, target: worker, at: after-effect, job: 3}]
    expect: {leftover: 1}
  safest-kill-after:
    faults: *kill-after
    expect: *reaped
  defaults-kill-child:
    app: *defaults
    faults: &kill-child [{do: kill-child, target: worker, at: before-effect, job: 3}]
    expect: {stranded: 1}
  safest-kill-child:
    faults: *kill-child
    expect: *reaped
  defaults-partition:
    app: *defaults
    faults: &partition [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
  safest-partition:
    faults: *partition
  defaults-drop-reply:
    about: >-
      The fetch runs in a transaction, which the reset rolls back.
    app: *defaults
    faults: &drop-reply
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: procrastinate_fetch_job, side: reply}}
  safest-drop-reply:
    faults: *drop-reply
  defaults-restart:
    app: *defaults
    faults: &restart [{do: restart, target: postgres, at: before-effect, job: 3, for: 2s}]
  safest-restart:
    faults: *restart
