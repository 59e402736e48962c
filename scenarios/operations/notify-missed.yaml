name: notify-missed
about: >-
  Jobs arrive while a worker's LISTEN connection is down, and PostgreSQL never repeats their notifications. A worker
  that trusts notifications leaves the jobs waiting. One that also polls runs them.
claims: [notify-missed]
queue: {name: postgres, wake: notify-only, timeout: 30s}
x-asleep:
  # Started afresh, so that its LISTEN and its last look at the table can be waited for.
  - &start {do: start, target: worker, time: 0s, idle: true}
  - &listening {id: listening, do: mark, target: worker, wire: {match: LISTEN, side: reply}}
  - &asleep {id: asleep, do: mark, target: worker, when: listening.fired, wire: {match: "step:claim", side: reply, reply: empty}}
jobs: [{count: 3, when: away.fired}]
cases:
  reconnects:
    recover_within: 3s
    faults: &reconnects
      - *start
      - *listening
      - *asleep
      - {id: drop, do: reset, target: worker, link: LISTEN, when: asleep.fired, idle: true}
      - {id: away, do: freeze, target: worker, when: asleep.fired, wire: {match: LISTEN}, until: sent.fired}
      - {id: sent, do: mark, target: producer, at: after-enqueue, job: 3}
    expect: {stranded: 3}
  reconnects-and-polls:
    queue: {wake: notify}
    faults: *reconnects
    remedies: reconnects
    expect: {unaccepted: 0}
  never-told:
    recover_within: 1s
    faults: &never-told
      - *start
      - *listening
      - *asleep
      - {id: away, do: half-open, target: worker, link: LISTEN, when: asleep.fired, for: 100ms}
    expect: {stranded: 3, stalled: 1}
  never-told-and-polls:
    queue: {wake: notify}
    faults: *never-told
    remedies: never-told
    expect: {unaccepted: 0}
