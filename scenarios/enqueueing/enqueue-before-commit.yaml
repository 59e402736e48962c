name: enqueue-before-commit
about: >-
  A job that is published before its order commits runs even if the order rolls back, and fails if it looks for
  the order too soon. Publishing after the commit cures both.
claims: [enqueue-before-commit]
queue: {name: dual-write, publish: before-commit}
cases:
  rolled-back:
    jobs: &some-roll-back [{count: 2, rollback: true}, {count: 3}]
    expect: {phantom: 2, once: 3}
  rolled-back-unpublished:
    queue: {publish: after-commit}
    jobs: *some-roll-back
    remedies: rolled-back
    expect: {unaccepted: 2, once: 3}
  not-yet-visible:
    queue: {read_order: on}
    jobs: 1
    faults: &slow-commit
      - {id: slow, do: freeze, target: producer, at: before-commit, until: idle.fired}
      # The first empty reply may be older than the publish.
      - {id: idle, do: mark, target: worker, when: slow.fired, wire: {match: XREADGROUP, side: reply, reply: empty, nth: 2}}
    recover_within: 3s
    # The second canary is published before its commit too, and may lose the same race.
    expect: {dead: 1, stalled: 0..1}
  visible:
    queue: {read_order: on, publish: after-commit}
    jobs: 1
    faults: *slow-commit
    remedies: not-yet-visible
    expect: {once: 1}
