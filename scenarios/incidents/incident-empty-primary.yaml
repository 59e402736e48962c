name: incident-empty-primary
about: >-
  A primary with no persistence restarts before Sentinel reacts, and its replica copies its emptiness. Kept down
  until the failover, it loses nothing. A stand-in for https://github.com/redis/redis/issues/1297
claims: [incident-empty-primary]
queue: redis-reliable-list
redis: {save: ""}
# Longer than a restart takes on a busy machine.
topology: {sentinel: {down-after-milliseconds: 3000}}
jobs: 10
# WAIT covers only its own connection's writes. PUBLISH is replicated like one, and leaves no key.
x-replica-catches-up: &catch-up |
  PUBLISH sync now
  WAIT 1 0
cases:
  quick-restart:
    faults:
      - &replicated {id: replicated, do: exec, target: redis, when: enqueued, command: *catch-up}
      - {id: crash, do: kill, target: redis, when: replicated.fired}
      - {id: copied, do: exec, target: redis, when: crash.healed, command: *catch-up}
      # Promoted, the replica shows what it still holds.
      - {id: promoted, do: failover, target: redis, when: copied.fired}
      - {do: start, target: worker, when: promoted.fired}
    expect: {lost: 10}
  restart-after-failover:
    faults:
      - *replicated
      - {id: crash, do: kill, target: redis, when: replicated.fired, until: served.fired}
      - {do: start, target: worker, when: crash.fired}
      - {id: served, do: mark, target: worker, at: before-effect}
    remedies: quick-restart
    expect: {unaccepted: 0}
