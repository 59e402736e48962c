name: outbox-cursor
about: >-
  One producer draws its row's id and commits only after another's later rows. A relay that follows `id > last`
  never publishes that row, and one that selects by state does.
claims: [outbox-cursor]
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
  cursor:
    queue: {name: outbox, relay: cursor}
    expect: {stranded: 1}
  state:
    queue: outbox
    remedies: cursor
    expect: {unaccepted: 0}
