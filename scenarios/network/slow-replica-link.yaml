name: slow-replica-link
about: >-
  The link to the replica is up but slow, so a failover loses the jobs that were still on their way.
  With WAIT the producer is not told yes for those.
claims: [redis-failover, redis-wait]
queue: redis-stream
topology: [replica]
jobs: 7
faults:
  - do: toxic
    target: replica
    type: latency
    attributes: {latency: 1m}
    at: before-enqueue
    job: 6
    until: failover.healed
  - {id: failover, do: failover, target: redis, when: enqueued}
  - {do: start, target: worker, when: failover.healed}
cases:
  no-wait:
    expect: {lost: ">= 2"}
  wait:
    queue: {wait: 1, wait_timeout: 1s}
    expect: {unaccepted: ">= 2"}
    remedies: no-wait
