name: redis-wait
about: >-
  A producer that checks the answer of WAIT is never told yes for a job that the replica lacks. WAIT does
  not fail by itself, though, and it promises memory and not disk: a primary that comes back from a power
  cut without the jobs takes them from the replica too.
claims: [redis-wait]
queue: {name: redis-stream, wait: 1, wait_timeout: 1s}
redis: {appendonly: yes}
topology: [replica]
jobs: 7
faults:
  - {do: partition, target: replica, at: before-enqueue, job: 6, until: failover.healed}
  - {id: failover, do: failover, target: redis, when: enqueued}
  - {do: start, target: worker, when: failover.healed}
cases:
  no-wait:
    queue: {wait: 0}
    expect: {lost: ">= 2"}
  wait:
    expect: {unaccepted: ">= 2"}
    remedies: no-wait
  answer-ignored:
    queue: {check_wait: off}
    expect: {lost: ">= 2"}
  primary-returns-without-them:
    redis: {appendfsync: no}
    faults:
      - {id: cut, do: power-loss, target: redis, when: enqueued}
      - {id: resync, do: exec, target: redis, command: "PUBLISH sync now\nWAIT 1 0", when: cut.healed}
      - {id: failover, do: failover, target: redis, when: resync.healed}
      - {do: start, target: worker, when: failover.healed}
    expect: {lost: 7}
