name: incident-cursor-gap
about: >-
  A reader that follows a sequence passes a row whose transaction commits late, and never returns to it. One that stops
  at the oldest open transaction misses none. A stand-in for https://github.com/Eventuous/eventuous/issues/222
claims: [incident-cursor-gap]
producers: 2
jobs:
  - {count: 1}
  - {count: 3, when: late.fired}
faults:
  - {id: late, do: freeze, target: producer, at: before-commit, job: 1, until: passed.fired}
  - {id: overtaken, do: mark, target: producer, at: after-commit, job: 4}
  # By its second look, the relay has dealt with all that the first one found.
  - {id: passed, do: mark, target: relay, when: overtaken.fired, wire: {match: "step:unpublished", nth: 2}}
cases:
  follows-ids:
    queue: {name: outbox, relay: cursor}
    expect: {stranded: 1}
  follows-transactions:
    queue: {name: outbox, relay: transaction-cursor}
    remedies: follows-ids
    expect: {unaccepted: 0}
