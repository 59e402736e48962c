name: incident-jepsen-redis
about: >-
  A primary that is cut off from its replica and from Sentinel goes on accepting jobs, and the failover discards every
  one of them. A stand-in for https://aphyr.com/posts/283-jepsen-redis
claims: [incident-jepsen-redis]
queue: redis-reliable-list
topology: {sentinel: {}}
jobs:
  - {count: 3}
  - {count: 3, when: split.fired}
faults:
  # WAIT covers only its own connection's writes. PUBLISH is replicated like one, and leaves no key.
  - {id: replicated, do: exec, target: redis, when: enqueued, command: "PUBLISH sync now\nWAIT 1 0"}
  - {id: split, do: partition, target: replica, when: replicated.fired, until: promoted.fired}
  - {id: promoted, do: failover, target: redis, at: after-enqueue, job: 6}
  - {do: start, target: worker, when: promoted.fired}
expect: {lost: 3}
