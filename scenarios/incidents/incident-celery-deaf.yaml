name: incident-celery-deaf
about: >-
  Celery 5.2.3 reconnects after Redis restarts, and then takes no more tasks. kombu 5.4 cures it. The
  report's workaround, `--without-mingle`, does not once the garbage collector's moment is fixed.
  https://github.com/celery/celery/issues/8030
claims: [incident-celery-deaf]
requires:
  python: "3.10"
  pip: [celery==5.2.3, kombu==5.2.3, redis==4.1.4]
app:
  cwd: apps
  # The garbage collector sets it off: the finalizer of a dead connection ends the polling, if it runs after
  # the worker has reconnected. Left to chance that happens in few trials, so this app fixes the moment.
  worker: celery --app celery_collecting worker --concurrency 1
  enqueue: celery_starter:send
  inspect: celery
  env: {SETTINGS: defaults}
redis: {appendonly: yes}
jobs: [{count: 5, when: restart.healed}]
x-idle: &idle {id: restart, target: redis, wire: {match: BRPOP, side: reply, reply: empty}}
faults: [{<<: *idle, do: restart, for: 2s, idle: true}]
# With early acks the inspector cannot see a running task, so even a case that passes waits this long.
recover_within: 2m
cases:
  no-restart:
    faults: [{<<: *idle, do: mark}]
  restart: &deaf
    recover_within: 8s
    expect: {stalled: 1, stranded: ">= 1"}
  without-mingle:
    <<: *deaf
    app: {worker: celery --app celery_collecting worker --concurrency 1 --without-mingle}
  kombu-5.4:
    remedies: restart
    requires: {pip: [celery==5.2.3, kombu==5.4.2, redis==4.1.4]}
