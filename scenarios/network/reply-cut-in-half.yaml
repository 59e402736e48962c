name: reply-cut-in-half
about: >-
  The connection ends twenty bytes into the reply that carries a job. After BRPOP that was the only copy.
  A stream keeps the job pending, and hands it out again.
claims: [brpop-loses]
jobs: 20
x-cut: &cut {do: toxic, target: worker, type: limit_data, attributes: {bytes: 20}, when: enqueued, for: 500ms}
x-start: &start {do: start, target: worker, when: enqueued}
cases:
  list:
    queue: redis-list
    faults: [{<<: *cut, wire: {match: BRPOP, nth: 3}}, *start]
    expect: {lost: ">= 1"}
  stream:
    queue: redis-stream
    faults: [{<<: *cut, wire: {match: XREADGROUP, nth: 3}}, *start]
    expect: {once: 20}
    remedies: list
