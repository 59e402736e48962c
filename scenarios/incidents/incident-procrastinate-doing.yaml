name: incident-procrastinate-doing
about: >-
  The job of a killed Procrastinate worker stays in `doing` after the worker is back, since nothing
  looks for it. A periodic task that retries stalled jobs does.
  https://github.com/procrastinate-org/procrastinate/issues/307
claims: [incident-procrastinate-doing]
requires:
  pip: [procrastinate==3.12.0, "psycopg[binary]==3.3.11"]
app:
  cwd: apps
  setup: python -m procrastinate --app procrastinate_starter.app schema --apply
  worker: python -m procrastinate --app procrastinate_starter.app worker
  enqueue: procrastinate_starter:send
  inspect: procrastinate
postgres: {}
jobs: 5
faults:
  - {do: kill, target: worker, at: before-effect, job: 3}
cases:
  no-reaper:
    app: {env: {SETTINGS: defaults}}
    recover_within: 5m
    expect: {stranded: 1, once: 4}
  retry-stalled-jobs:
    remedies: no-reaper
    expect: {absorbed: ">= 1"}
