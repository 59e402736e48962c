name: stream-trim
about: >-
  Thirty jobs arrive while the consumer is held up. `MAXLEN 10` keeps the newest ten, finished or not.
  Trimming up to the oldest unfinished id keeps them all, and still leaves the stream short in the end.
claims: [stream-trim]
queue: {name: redis-stream, maxlen: 10}
jobs: [1, {count: 30, when: slow.fired}]
work: 10ms
faults:
  - {id: slow, do: freeze, target: worker, at: before-effect, job: 1, until: backlog.fired}
  - {id: backlog, do: mark, target: producer, at: after-enqueue, job: 31}
expect: {stream_length: "<= 15"}
cases:
  maxlen:
    queue: {trim: maxlen}
    expect: {lost: 20}
  oldest-unfinished:
    queue: {trim: finished}
    remedies: maxlen
