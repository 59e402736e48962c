name: kill-before-effect
about: >-
  A worker dies with a job in hand, before its effect. Plain BRPOP loses that job, and on the other
  queues the surviving worker gets it back.
claims: [kill-before-effect, brpop-loses]
jobs: 10
workers: 2
faults:
  - {do: kill, target: worker, at: before-effect, job: 5, for: forever}
cases:
  redis-list: {queue: redis-list, expect: {lost: 1}}
  redis-reliable-list: {queue: redis-reliable-list, remedies: redis-list, expect: {absorbed: ">= 1"}}
  redis-stream: {queue: redis-stream, remedies: redis-list, expect: {absorbed: ">= 1"}}
  postgres: {queue: postgres, remedies: redis-list, expect: {absorbed: ">= 1"}}
  outbox: {queue: outbox, remedies: redis-list, expect: {absorbed: ">= 1"}}
