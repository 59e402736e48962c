name: poor-link
about: >-
  A producer's link is narrow, delivers a few bytes at a time, or is reset. Enqueues slow down or stay
  unknown, and no accepted job is lost.
claims: [partition-producer]
queue: postgres
jobs: 5
x-toxic: &toxic {do: toxic, target: producer, at: before-enqueue, job: 2, until: enqueued}
cases:
  narrow:
    faults: [{<<: *toxic, type: bandwidth, stream: upstream, attributes: {rate: 10}}]
    expect: {once: 5, enqueue_p50: ">= 20ms"}
  sliced:
    faults: [{<<: *toxic, type: slicer, attributes: {average_size: 4, size_variation: 2, delay: 2ms}}]
    expect: {once: 5, enqueue_p50: ">= 20ms"}
  reset:
    queue: redis-stream
    faults: [{<<: *toxic, type: reset_peer}]
    expect: {once: 5, unknown_enqueues: ">= 1"}
