name: partition-worker
about: >-
  A worker is cut off from its store past its lease, and finishes a job that it cannot ack, so another
  worker runs it too. With BRPOP, a job that is on the wire when the link goes is lost.
claims: [partition-worker]
jobs: 10
workers: 2
faults:
  - {id: cut, do: partition, target: worker, at: before-effect, job: 5, until: taken-over.fired}
  - {id: taken-over, do: mark, target: worker, when: cut.fired, at: after-claim, job: 5}
expect: {absorbed: ">= 1"}
cases:
  redis-list:
    queue: redis-list
    faults:
      - {do: partition, target: worker, wire: {match: BRPOP, side: reply, nth: 5}, for: forever}
    expect: {absorbed: 0, lost: 1}
  redis-reliable-list: {queue: redis-reliable-list}
  redis-stream: {queue: redis-stream}
  postgres: {queue: postgres}
  outbox: {queue: outbox}
