name: incident-huey-sigterm
about: >-
  SIGTERM, which most deploys send, makes huey interrupt the running task, and nothing puts it back. A
  handler for `SIGNAL_INTERRUPTED` can enqueue it again, and `--graceful-signal TERM` lets it finish.
  https://github.com/coleifer/huey/issues/796
claims: [incident-huey-sigterm]
requires:
  pip: [huey==3.6.1, redis==8.2.1]
app:
  cwd: apps
  worker: huey_consumer huey_starter.huey
  enqueue: huey_starter:send
  inspect: huey
  env: {SETTINGS: defaults}
redis: {}
# The task must still be at work when the consumer gets round to the signal.
jobs: [{count: 1, work: 4s}]
faults:
  - {do: term, target: worker, at: before-effect}
# With early acks the inspector cannot see a running task, so even a case that passes waits this long.
recover_within: 2m
cases:
  defaults:
    recover_within: 2s
    expect: {lost: 1}
  enqueue-again:
    remedies: defaults
    app: {worker: huey_consumer huey_requeue.huey}
    expect: {absorbed: 1}
  graceful-signal:
    remedies: defaults
    app: {worker: huey_consumer huey_starter.huey --graceful-signal TERM}
    expect: {once: 1}
