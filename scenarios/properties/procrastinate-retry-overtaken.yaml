name: procrastinate-retry-overtaken
about: >-
  Even with one worker, the later jobs of a group overtake one that waits for its retry. Procrastinate's `lock`
  holds them back.
claims: [retry-overtaken]
requires:
  pip: [procrastinate==3.12.0, "psycopg[binary]==3.3.11"]
app:
  cwd: apps
  setup: python -m procrastinate --app procrastinate_groups.app schema --apply
  worker: python -m procrastinate --app procrastinate_groups.app worker
  enqueue: procrastinate_groups:send
  inspect: procrastinate
postgres: {}
observe: 1s
jobs: [{count: 1, group: order-1, fail: 1}, {count: 2, group: order-1}]
work: 20ms
cases:
  no-lock:
    expect: {out_of_order: 1}
  lock-per-group:
    app: {env: {LOCK_GROUPS: "1"}}
    remedies: no-lock
    expect: {out_of_order: 0, max_in_flight_per_group: 1}
