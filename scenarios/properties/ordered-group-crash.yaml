name: ordered-group-crash
about: A group stays in order across a crash only if its rescued job still blocks the later ones.
claims: [ordered-rescue]
jobs: [{count: 3, group: a}, {count: 3, group: b}]
faults:
  - {id: late, do: start, target: worker, when: enqueued}
  - {do: kill, target: worker, at: before-effect, job: 1}
work: 20ms
cases:
  rescue-unblocks:
    queue: {name: planted, bug: rescue-unblocks}
    expect: {out_of_order: 1}
  rescue-blocks:
    queue: {name: postgres, ordered: on}
    remedies: rescue-unblocks
    expect: {out_of_order: 0, max_in_flight_per_group: 1}
