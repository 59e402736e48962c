name: incident-celery-eta
about: >-
  A Celery worker holds a delayed task unacknowledged until it is due. If that is after the visibility
  timeout, the task is handed out again, and every copy runs. No fault is needed. The report names no
  remedy; a timeout above the longest delay avoids it. https://github.com/celery/kombu/issues/337
claims: [incident-celery-eta]
requires:
  pip: ["celery[redis]==5.7.0"]
app:
  cwd: apps
  worker: celery --app celery_incident worker --concurrency 1
  enqueue: celery_starter:send
  inspect: celery
  env: {SETTINGS: defaults}
redis: {}
workers: 2
sink: plain
jobs: [{count: 3, delay: 8s}]
cases:
  due-after-timeout:
    app:
      env:
        CONF: >-
          {"broker_transport_options":
          {"unacked_restore_interval": 1, "unacked_restore_throttle": 1, "visibility_timeout": 2}}
    expect: {applied_twice: 3}
  due-within-timeout:
    remedies: due-after-timeout
    app:
      env:
        CONF: >-
          {"broker_transport_options":
          {"unacked_restore_interval": 1, "unacked_restore_throttle": 1, "visibility_timeout": 60}}
    expect: {duplicates: 0}
