name: bullmq
about: >-
  BullMQ against six faults, on its defaults, which are also its safest settings.
claims: [library-bullmq]
requires:
  npm: [bullmq@6.9.0, ioredis@6.2.0]
app:
  cwd: apps
  worker: node bullmq_starter.mjs worker
  producer: node bullmq_starter.mjs producer
  inspect: bullmq
redis: {appendonly: yes}
jobs: 6
work: 300ms
# One check for stalled jobs marks the job, and the next requeues it; `stalledInterval` is 30 s. The new
# worker skips its first check, since the dead worker's was less than that ago, and may skip one more that
# comes a millisecond early. An upper bound on `recovery` includes 30 s for the new worker to start and run
# the other jobs.
recover_within: 10m
cases:
  safest-kill-before:
    faults: [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: &requeued {recovery: 60..120}
  safest-kill-after:
    faults: [{do: kill, target: worker, at: after-effect, job: 3}]
    expect: *requeued
  safest-kill-child:
    faults: [{do: kill-child, target: worker, at: before-effect, job: 3}]
    expect: *requeued
  safest-partition:
    faults: [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
  safest-drop-reply:
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: bull:starter:wait bull:starter:active bull:starter:prioritized, side: reply}}
    expect: {recovery: 30..120}
  safest-restart:
    faults: [{do: restart, target: redis, at: before-effect, job: 3, for: 2s}]
