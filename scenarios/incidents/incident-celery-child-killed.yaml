name: incident-celery-child-killed
about: >-
  Despite late acks, Celery acknowledges a task whose pool process the out-of-memory killer took, and the
  task is gone. `task_reject_on_worker_lost` puts it back. https://github.com/celery/celery/issues/1628
claims: [incident-celery-child-killed]
requires:
  pip: ["celery[redis]==5.7.0"]
app:
  cwd: apps
  worker: celery --app celery_incident worker --concurrency 1
  enqueue: celery_starter:send
  inspect: celery
  env: {SETTINGS: defaults}
redis: {}
jobs: 5
faults:
  - {do: kill-child, target: worker, at: before-effect, job: 3}
cases:
  acks-late:
    app: {env: {CONF: '{"task_acks_late": true}'}}
    recover_within: 12s  # the parent looks for lost pool processes every 5 s
    expect: {lost: 1}
  reject-on-worker-lost:
    remedies: acks-late
    app: {env: {CONF: '{"task_acks_late": true, "task_reject_on_worker_lost": true}'}}
    expect: {absorbed: 1}
