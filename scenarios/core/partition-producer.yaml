name: partition-producer
about: >-
  A producer is cut off after the store has taken a job and before it hears so. It times out and cannot
  tell what happened, yet the job runs, and no accepted job is lost.
claims: [partition-producer]
jobs: 5
x-gave-up: &gave-up {id: gave-up, do: mark, target: producer, when: cut.fired, at: before-enqueue, job: any}
expect: {unknown_enqueues: ">= 1"}
cases:
  redis-list:
    queue: redis-list
    faults: &lpush
      - {id: cut, do: partition, target: producer, wire: {match: LPUSH, side: reply}, until: gave-up.fired}
      - *gave-up
  redis-reliable-list:
    queue: redis-reliable-list
    faults: *lpush
  redis-stream:
    queue: redis-stream
    faults:
      - {id: cut, do: partition, target: producer, wire: {match: XADD, side: reply}, until: gave-up.fired}
      - *gave-up
  postgres:
    queue: postgres
    faults: &commit
      - {id: cut, do: partition, target: producer, wire: {match: COMMIT, side: reply}, until: gave-up.fired}
      - *gave-up
  outbox:
    queue: outbox
    faults: *commit
