name: pooler
about: >-
  PgBouncer in transaction mode lends one server session to many clients. A listener then hears nothing, and an
  advisory lock no longer keeps a second worker from a running job. Session mode keeps both working.
claims: [pooler]
requires: {programs: [pgbouncer]}
cases:
  listen-transaction-mode:
    queue: &listener {name: postgres, wake: notify-only, timeout: 30s}
    topology: {pooler: {pool_mode: transaction}}
    recover_within: 1s
    jobs: &once-asleep [{count: 3, when: asleep.fired}]
    faults: &fall-asleep
      # Started afresh, so that its LISTEN and its last look at the table can be waited for.
      - {do: start, target: worker, time: 0s, idle: true}
      - {id: listening, do: mark, target: worker, wire: {match: LISTEN, side: reply}}
      - {id: asleep, do: mark, target: worker, when: listening.fired, wire: {match: "step:claim", side: reply, reply: empty}}
    expect: {stranded: 3, stalled: 1}
  listen-session-mode:
    queue: *listener
    topology: {pooler: {pool_mode: session}}
    jobs: *once-asleep
    faults: *fall-asleep
    remedies: listen-transaction-mode
    expect: {unaccepted: 0}
  lock-transaction-mode:
    queue: &locker {name: advisory-lock, wake: poll}
    # A larger pool lends the lock's session to the other worker only some of the time.
    topology: {pooler: {pool_mode: transaction, default_pool_size: 1}}
    sink: plain
    workers: 2
    jobs: 1
    faults: &slow-job
      - {id: slow, do: freeze, target: worker, at: before-effect, until: idle.fired}
      - {id: idle, do: mark, target: worker, when: slow.fired, wire: {match: "step:lock", side: reply, reply: empty, nth: 2}}
    expect: {applied_twice: 1}
  lock-session-mode:
    queue: *locker
    topology: {pooler: {pool_mode: session}}
    sink: plain
    workers: 2
    jobs: 1
    faults: *slow-job
    remedies: lock-transaction-mode
    expect: {once: 1}
