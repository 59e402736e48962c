name: incident-bullmq-listen
about: >-
  On PostgreSQL, BullMQ 6.2.0 never listens again once its LISTEN connection has dropped. No job is lost,
  but each waits for the next poll, up to five seconds. 6.9.0 listens again.
  https://github.com/taskforcesh/bullmq/issues/4729
claims: [incident-bullmq-listen]
requires:
  npm: [bullmq@6.2.0, pg@8.23.1]
app:
  cwd: apps
  worker: node bullmq_postgres.mjs worker
  producer: node bullmq_postgres.mjs producer
  inspect: bullmq
postgres: {}
jobs:
  - {count: 1}
  # Spread over a whole poll.
  - {count: 10, rate: 2, when: idle.fired}
# The worker asks for `next_delay` as it begins to wait, and listens by then.
x-idle: &idle {id: idle, target: worker, wire: AS next_delay, when: enqueued}
cases:
  undisturbed:
    faults: [{<<: *idle, do: mark}]
  reset:
    faults: &reset [{<<: *idle, do: reset}]
    expect: {first_delivery: "> 2 * undisturbed"}
  upgraded:
    remedies: reset
    requires: {npm: [bullmq@6.9.0, pg@8.23.1]}
    faults: *reset
    expect: {first_delivery: "< 0.5 * reset"}
