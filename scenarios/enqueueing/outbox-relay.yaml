name: outbox-relay
about: >-
  The publisher dies, or its link to Redis fails, in the middle of a publish. That loses a hook's job. An outbox's
  relay publishes again, which makes a duplicate if Redis had taken the first copy.
claims: [outbox]
queue: outbox
jobs: 1
cases:
  hook-dies:
    queue: dual-write
    faults:
      - {do: kill, target: producer, at: before-publish}
    expect: {lost: 1}
  relay-dies-before-publish:
    faults:
      - {do: kill, target: relay, at: before-publish}
    remedies: hook-dies
    expect: {unaccepted: 0}
  relay-dies-after-publish:
    faults:
      - {id: cut, do: kill, target: relay, at: after-publish}
      # A worker that finished the job before the relay came back would spare it the second publish.
      - &late-worker {do: start, target: worker, when: cut.fired, at: after-publish}
    expect: {absorbed: 1}
  reply-lost:
    faults:
      - {id: cut, do: drop-reply, target: relay, wire: {match: XADD, side: reply}}
      - *late-worker
    expect: {absorbed: 1}
