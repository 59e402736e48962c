name: check-then-write
about: >-
  A sink that reads before it writes absorbs a repeat that comes later, but applies the job twice when two
  workers hold it at once. A unique key absorbs that too.
claims: [sink-check-then-write]
queue: postgres
sink: check-then-write
jobs: 1
workers: 2
faults:
  # The first worker has read by now, and writes only after the second one has.
  - {id: pause, do: freeze, target: worker, at: before-effect, until: overtaken.fired}
  - {id: overtaken, do: mark, target: worker, at: after-ack}
cases:
  one-after-another:
    workers: 1
    faults:
      - {do: kill, target: worker, at: after-effect}
    expect: {absorbed: 1}
  both-at-once:
    expect: {applied_twice: 1}
  unique-key:
    sink: postgres
    remedies: both-at-once
    expect: {absorbed: 1}
