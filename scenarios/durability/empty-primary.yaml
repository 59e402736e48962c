name: empty-primary
about: >-
  The replica has confirmed every job. A primary without persistence crashes and comes back empty, and
  the replica copies that, so promoting it no longer helps. Promote first, or let the primary persist.
claims: [redis-empty-primary]
queue: {name: redis-stream, wait: 1, wait_timeout: 1.5s}
redis: {save: "", appendonly: no}
topology: [replica]
jobs: 20
faults:
  - {id: crash, do: kill, target: redis, when: enqueued}
  # It returns once the replica follows the restarted primary.
  - {id: resync, do: exec, target: redis, command: "PUBLISH sync now\nWAIT 1 0", when: crash.healed}
  - {id: failover, do: failover, target: redis, when: resync.healed}
  - {do: start, target: worker, when: failover.healed}
cases:
  restarted-empty:
    expect: {lost: 20}
  promoted-first:
    faults:
      - {id: failover, do: failover, target: redis, when: enqueued}
      - {do: start, target: worker, when: failover.healed}
    expect: {once: 20}
    remedies: restarted-empty
  persistent-primary:
    redis: {appendonly: yes, appendfsync: always}
    expect: {once: 20}
    remedies: restarted-empty
