name: incident-celery-half-open
about: >-
  A Celery worker goes deaf when its connections to Redis are dropped in silence. Celery 5.7 recovers within
  seconds if it has a `socket_timeout` and a short `health_check_interval`, but loses a task on the way unless
  it also has `retry_on_timeout`. https://github.com/hydroserver2/hydroserver/issues/450
claims: [incident-celery-half-open]
# The report proposes `socket_timeout` alone, which has no case for its long wait: it does not cover BRPOP, so
# Celery 5.6.3 comes back only when its scan for unacknowledged tasks times out, and that runs every 100 s.
requires:
  pip: ["celery[redis]==5.7.0"]
app:
  cwd: apps
  worker: celery --app celery_incident worker --concurrency 1
  enqueue: celery_starter:send
  inspect: celery
  env: {SETTINGS: defaults}
redis: {}
jobs: [{count: 3, when: drop.healed}]
faults:
  - {id: drop, do: half-open, target: worker, wire: {match: BRPOP, side: reply, reply: empty}}
# With early acks the inspector cannot see a running task, so even a case that passes waits this long.
recover_within: 2m
cases:
  defaults:
    # Two minutes give the same: without a `socket_timeout`, the health checks never get to run.
    recover_within: 8s
    expect: {stalled: 1, stranded: 3}
  health-check:
    app:
      env:
        CONF: '{"broker_transport_options": {"socket_timeout": 2, "health_check_interval": 1}}'
    recover_within: 20s
    # BRPOP reconnects and takes a task, whose write to `unacked` then times out on another dead connection.
    expect: {lost: 1, once: 2}
  health-check-and-retry:
    remedies: defaults
    app:
      env:
        CONF: >-
          {"broker_transport_options":
          {"socket_timeout": 2, "health_check_interval": 1, "retry_on_timeout": true}}
