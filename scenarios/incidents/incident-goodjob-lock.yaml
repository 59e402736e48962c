name: incident-goodjob-lock
about: >-
  A closed connection frees a running job's advisory lock, and a second worker begins the job. An idempotent effect
  absorbs the second run. A stand-in for https://github.com/bensheldon/good_job/issues/989
claims: [incident-goodjob-lock]
queue: advisory-lock
workers: 2
jobs: 1
faults:
  - {id: closed, do: reset, target: worker, at: before-effect}
  # The job is slow: neither run ends until both have begun.
  - {do: stall, target: sink, time: 0s, until: again.fired}
  - {id: again, do: mark, target: worker, when: closed.fired, at: before-effect}
cases:
  plain-effect:
    sink: plain
    expect: {applied_twice: 1, max_in_flight: 2}
  idempotent-effect:
    remedies: plain-effect
    expect: {absorbed: 1, max_in_flight: 2}
