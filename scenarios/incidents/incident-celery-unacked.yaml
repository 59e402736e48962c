name: incident-celery-unacked
about: >-
  With late acks, a killed Celery worker's task stays in the `unacked` hash until the visibility timeout
  is over: an hour by default, though the worker is back at once. A lower `visibility_timeout` brings it
  back sooner. https://github.com/celery/celery/issues/4984
claims: [incident-celery-unacked]
requires:
  pip: ["celery[redis]==5.7.0"]
app:
  cwd: apps
  worker: celery --app celery_incident worker --concurrency 1
  enqueue: celery_starter:send
  inspect: celery
  env: {SETTINGS: defaults}
redis: {}
# With a second job, the kill could also fall between its BRPOP and its write to `unacked`, and lose it.
jobs: 1
faults:
  - {do: kill, target: worker, at: before-effect}
# Both cases look for expired tasks every second, not every 100, so that the timeout alone sets them apart.
cases:
  one-hour:
    app:
      env:
        CONF: >-
          {"task_acks_late": true, "broker_transport_options":
          {"unacked_restore_interval": 1, "unacked_restore_throttle": 1, "unacked_mutex_expire": 1}}
    recover_within: 8s
    expect: {stranded: 1}
  two-seconds:
    remedies: one-hour
    app:
      env:
        CONF: >-
          {"task_acks_late": true, "broker_transport_options":
          {"unacked_restore_interval": 1, "unacked_restore_throttle": 1, "unacked_mutex_expire": 1,
          "visibility_timeout": 2}}
    expect: {absorbed: 1}
