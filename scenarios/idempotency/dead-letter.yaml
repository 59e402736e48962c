name: dead-letter
about: >-
  A job that always fails, or that crashes its worker, is dead after three runs while the others finish. A sweep
  with no cap runs the crashing job for ever. Once its cause has passed, a replay delivers a dead job.
claims: [dead-letter]
queue: {name: redis-stream, attempts: 3, rescues: 2, lease: 150ms}
jobs: [{count: 3}, {count: 1, fail: crash}]
cases:
  crashing-uncapped:
    queue: {cap_rescues: off}
    recover_within: 1.5s
    # Where a restart takes longer than the lease, the crashing job also starves every later one.
    expect: {stranded: 1, max_deliveries: "> 3", stalled: any}
  crashing:
    remedies: crashing-uncapped
    expect: {dead: 1, once: 3, max_deliveries: 3}
  failing:
    jobs: [{count: 1, fail: 3}, {count: 3}]
    expect: {dead: 1, once: 3, max_deliveries: 3}
  replayed:
    jobs: [{count: 1, fail: 3}, {count: 3}]
    faults:
      - {do: replay-dead, target: queue, wire: {match: "step:bury", side: reply}}
    remedies: failing
    expect: {absorbed: 1, once: 3, max_deliveries: 4}
