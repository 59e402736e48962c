name: timeout-as-partition
about: >-
  The `timeout` toxic swallows a worker's ack, so the job runs twice and is not lost, as under a partition.
  It is the harsher of the two: it drops what a partition only delays, and so loses a job that BRPOP took.
claims: [partition-worker]
x-start: &start {do: start, target: worker, when: enqueued}
x-third-pop: &third-pop {target: worker, when: enqueued, wire: {match: BRPOP, nth: 3}, for: 500ms}
queue: redis-list
jobs: 5
cases:
  ack-swallowed:
    queue: postgres
    workers: 2
    jobs: 1
    faults: [{do: toxic, type: timeout, stream: upstream, target: worker, at: after-effect}]
    expect: {absorbed: 1}
  reply-swallowed:
    faults: [{<<: *third-pop, do: toxic, type: timeout}, *start]
    expect: {lost: 1}
  reply-delayed:
    faults: [{<<: *third-pop, do: partition}, *start]
    expect: {once: 5}
