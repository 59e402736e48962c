name: celery-singleton-killed
about: >-
  A killed worker never releases its task's celery-singleton lock, so every later enqueue for that account is
  discarded. With lock_expiry, the lock goes by itself.
claims: [celery-singleton-killed]
requires:
  pip: ["celery[redis]==5.7.0", celery-singleton==0.3.1]
app:
  cwd: apps
  worker: celery --app celery_unique worker --concurrency 1 --without-gossip --without-mingle --without-heartbeat
  enqueue: celery_unique:send
  inspect: celery
redis: {}
recover_within: 1m
observe: 1s
# Celery acknowledges a task as it starts, so the work outlasts that ack.
work: 1s
jobs:
  - {count: 1, unique: account-1}
  - {count: 1, unique: account-1, when: later.fired}
faults:
  - {id: crash, do: kill, target: worker, at: after-effect, job: 1}
  - {id: later, do: mark, target: worker, when: crash.healed, time: 2m}
cases:
  lock-stays:
    expect: {lost: 1, deduplicated: 0}
  lock-expires:
    app: {env: {LOCK_EXPIRY_SECONDS: "60"}}
    remedies: lock-stays
