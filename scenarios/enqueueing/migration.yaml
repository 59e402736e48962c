name: migration
about: >-
  Producers and workers move from a Redis stream to a PostgreSQL table. Workers that leave the stream at once strand
  its backlog. Nothing is left behind if they drain it first, or keep serving both.
claims: [migration]
queue: {name: migration, drain: off}
jobs:
  - {count: 5}
  - {count: 5, when: switch.fired}
faults:
  - {id: switch, do: cut-over, target: queue, when: enqueued}
  - {do: start, target: worker, when: switch.fired}
cases:
  early-cut-over:
    expect: {stranded: 5}
  drained-first:
    faults:
      - {id: switch, do: cut-over, target: queue, at: after-ack, job: 5}
      - {do: start, target: worker, when: enqueued}
    remedies: early-cut-over
    expect: {unaccepted: 0}
  both-served:
    queue: {drain: on}
    remedies: early-cut-over
    expect: {unaccepted: 0}
