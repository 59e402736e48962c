name: kill-after-effect
about: >-
  A worker dies between a job's effect and its ack. Every reliable queue delivers the job again, and the
  idempotent sink absorbs it. BRPOP has no ack to miss.
claims: [kill-after-effect]
jobs: 10
faults:
  - {do: kill, target: worker, at: after-effect, job: 5}
expect: {absorbed: ">= 1"}
cases:
  redis-list: {queue: redis-list, expect: {absorbed: 0, once: 10}}
  redis-reliable-list: {queue: redis-reliable-list}
  redis-stream: {queue: redis-stream}
  postgres: {queue: postgres}
  outbox: {queue: outbox}
