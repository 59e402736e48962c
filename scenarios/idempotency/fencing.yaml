name: fencing
about: >-
  A worker wakes after another has finished its job. Unfenced, its retry revives the job, and its ack commits a
  second copy of the effect. Fenced, it changes nothing.
claims: [fencing]
jobs: [{count: 1, fail: 1}]
workers: 2
faults:
  - {do: freeze, target: worker, at: before-retry, until: finished.fired}
  - &finished {id: finished, do: mark, target: worker, at: after-ack}
  # The last mark makes sure that the late worker has had its say.
  - {do: mark, target: worker, wire: "step:retry"}
cases:
  postgres-revives:
    queue: {name: postgres, fencing: off}
    expect: {max_deliveries: ">= 3"}
  postgres-fenced:
    queue: postgres
    remedies: postgres-revives
    expect: {max_deliveries: 2}
  stream-revives:
    queue: {name: redis-stream, fencing: off}
    expect: {max_deliveries: ">= 3"}
  stream-fenced:
    queue: redis-stream
    remedies: stream-revives
    expect: {max_deliveries: 2}
  list-revives:
    queue: {name: redis-reliable-list, fencing: off}
    expect: {max_deliveries: ">= 3"}
  list-fenced:
    queue: redis-reliable-list
    remedies: list-revives
    expect: {max_deliveries: 2}
  ack-settles:
    queue: {name: postgres, handler: with-ack, fencing: off}
    jobs: 1
    faults: &late-ack
      - {do: freeze, target: worker, at: before-ack, until: finished.fired}
      - *finished
      - {do: mark, target: worker, when: finished.fired, at: after-ack}
    expect: {applied_twice: 1}
  ack-fenced:
    queue: {name: postgres, handler: with-ack}
    jobs: 1
    faults: *late-ack
    remedies: ack-settles
    expect: {absorbed: 1}
