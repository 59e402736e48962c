name: incident-river-rescue
about: >-
  A sweep reads a job as expired, the job's worker finishes it, and the sweep then revives it on the old read.
  An update that checks the row again leaves it finished. A stand-in for https://github.com/riverqueue/river/issues/1302
claims: [incident-river-rescue]
queue: postgres
sink: plain
workers: 2
jobs: 1
faults:
  - {do: freeze, target: worker, at: before-ack, until: read.fired}
  - {id: read, do: freeze, target: worker, at: before-rescue, until: finished.fired}
  - {id: finished, do: mark, target: worker, at: after-ack}
cases:
  stale-read:
    queue: {sweep: stale-read}
    expect: {applied_twice: 1}
  recheck:
    queue: {sweep: recheck}
    remedies: stale-read
    expect: {once: 1}
