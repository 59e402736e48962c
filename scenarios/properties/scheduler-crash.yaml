name: scheduler-crash
about: >-
  A scheduler that advances its schedule and then enqueues the tick misses it if it dies in between. In one
  statement it cannot.
claims: [atomic-schedule]
jobs: 0
periodic: {every: 1s, for: 3s}
cases:
  two-statements:
    queue: {name: planted, bug: advance-first}
    faults:
      - &tick {id: tick, do: mark, target: worker, at: after-ack, job: any}
      - {do: kill, target: worker, when: tick.fired, wire: {match: "step:advance_schedule", side: reply, reply: value}}
    expect: {ticks_missed: 1}
  one-statement:
    queue: {name: postgres, every: 1s}
    faults:
      - *tick
      - {do: kill, target: worker, when: tick.fired, wire: {match: "step:enqueue_tick", side: reply, reply: value}}
    remedies: two-statements
