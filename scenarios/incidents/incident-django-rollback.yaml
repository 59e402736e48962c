name: incident-django-rollback
about: >-
  django-tasks-rq enqueues at once, whatever django-rq's `COMMIT_MODE` says, so a task runs though its
  transaction was rolled back. Enqueueing from `transaction.on_commit` stops that.
  https://github.com/RealOrangeOne/django-tasks-rq/issues/11
claims: [incident-django-rollback]
requires:
  pip: [django==6.1.4, django-tasks-rq==0.12.0, django-rq==4.2.0, rq==3.1.0]
app:
  cwd: apps
  worker: python -m django rqworker --job-class django_tasks_rq.Job
  inspect: rq
  env: {DJANGO_SETTINGS_MODULE: django_settings}
redis: {}
jobs: [{count: 2, rollback: true}, {count: 2}]
cases:
  at-once:
    app: {enqueue: "django_orders:at_once"}
    expect: {phantom: 2, once: 2}
  on-commit:
    remedies: at-once
    app: {enqueue: "django_orders:on_commit"}
    expect: {unaccepted: 2, once: 2}
