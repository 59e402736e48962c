name: advisory-lock
about: >-
  Session locks need no lease: a killed worker's job comes back, and a slow worker keeps its job. If only the
  connection drops, a second worker runs the job while the first is still at it.
claims: [advisory-lock]
queue: advisory-lock
sink: plain
workers: 2
jobs: 1
x-slow-job:
  - &slow {id: slow, do: freeze, target: worker, at: before-effect, until: idle.fired}
  - &idle {id: idle, do: mark, target: worker, when: slow.fired, wire: {match: "step:lock", side: reply, reply: empty, nth: 5}}
cases:
  worker-killed:
    faults:
      - {do: kill, target: worker, at: before-effect}
    expect: {absorbed: 1}
  connection-drops:
    faults:
      - {do: reset, target: worker, at: before-effect}
      - *slow
      - *idle
    expect: {applied_twice: 1, max_in_flight: 2}
  connection-holds:
    faults: [*slow, *idle]
    remedies: connection-drops
    expect: {once: 1}
