name: eviction
about: >-
  A cache shares the queue's Redis and fills its memory. `allkeys-lru` evicts a waiting backlog and no client
  sees an error. `noeviction` keeps it, and rejects new jobs instead.
claims: [redis-eviction]
queue: redis-stream
# With this many samples the least recently used key goes first, and not just an old one.
redis: {maxmemory: 8mb, maxmemory-samples: 64}
jobs: [20, {count: 5, when: full.fired}]
faults:
  # The pause makes the backlog the oldest key: Redis counts their age in whole seconds.
  - {id: full, do: fill-memory, target: redis, when: enqueued, time: 2s, until: last.fired}
  - {id: last, do: mark, target: producer, at: before-enqueue, job: 25}
  - {do: start, target: worker, when: full.healed}
cases:
  allkeys-lru:
    redis: {maxmemory-policy: allkeys-lru}
    expect: {lost: ">= 20", rejected_enqueues: 0}
  noeviction:
    redis: {maxmemory-policy: noeviction}
    expect: {rejected_enqueues: ">= 1", evicted_keys: 0}
    remedies: allkeys-lru
