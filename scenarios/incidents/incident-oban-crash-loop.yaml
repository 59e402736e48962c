name: incident-oban-crash-loop
about: >-
  A job that is allowed one run crashes its worker, and a sweep that ignores the limit brings it back without end.
  One that checks the limit buries it. A stand-in for https://github.com/oban-bg/oban/issues/137
claims: [incident-oban-crash-loop]
queue: {name: postgres, attempts: 1, rescues: 0, lease: 50ms, poll: 10ms}
jobs: [{count: 1, fail: crash}]
cases:
  limit-ignored:
    queue: {cap_rescues: off}
    recover_within: 2s
    # Where a restart takes longer than the lease, the job is always first in line, and no other job runs.
    expect: {stranded: 1, max_deliveries: ">= 3", stalled: any}
  limit-checked:
    remedies: limit-ignored
    expect: {dead: 1, max_deliveries: 1}
