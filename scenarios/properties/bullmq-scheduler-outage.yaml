name: bullmq-scheduler-outage
about: >-
  BullMQ's job scheduler adds the next job only when a worker takes the current one. While the only worker is
  down across two ticks, the first waits and the second is never made. A second worker keeps the schedule.
claims: [bullmq-scheduler-outage]
requires:
  npm: [bullmq@6.9.0, ioredis@6.2.0]
app:
  cwd: apps
  worker: node bullmq_scheduler.mjs worker
  producer: node bullmq_scheduler.mjs producer
  inspect: bullmq
redis: {}
jobs: 0
observe: 1s
periodic: {cron: "* * * * *", for: 5m}
faults:
  - {id: tick, do: mark, target: worker, at: after-effect, job: any}
  - {do: kill, target: worker-1, when: tick.fired, time: 20s, for: 2m}
cases:
  one-worker:
    expect: {ticks_missed: 1}
  two-workers:
    workers: 2
    remedies: one-worker
