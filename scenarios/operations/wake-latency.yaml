name: wake-latency
about: >-
  A worker that polls must choose between late starts and idle queries. LISTEN and a blocking read start jobs
  sooner than a slow poll, and make fewer idle queries than a fast one.
claims: [wake-latency]
x-queues:
  # They too look again now and then, but never within a trial.
  - &notify {name: postgres, wake: notify, poll: 30s}
  - &blocking {name: redis-list, poll: 30s}
jobs: [{count: 5, rate: 50, when: idle.fired}]
cases:
  slow-poll:
    queue: {name: postgres, wake: poll, poll: 800ms}
    # The jobs come just after a look, which is the worst time for a poll.
    faults:
      - &start {do: start, target: worker, time: 0s, idle: true}
      - {id: idle, do: mark, target: worker, wire: {match: "step:claim", side: reply, reply: empty}}
  notify-is-sooner:
    queue: *notify
    faults:
      - *start
      - {id: listening, do: mark, target: worker, wire: {match: LISTEN, side: reply}}
      - {id: idle, do: mark, target: worker, when: listening.fired, wire: {match: "step:claim", side: reply, reply: empty}}
    remedies: slow-poll
    expect: {first_delivery: "< 0.5 * slow-poll"}
  blocking-read-is-sooner:
    queue: *blocking
    faults: [*start, {id: idle, do: mark, target: worker, wire: BRPOP}]
    remedies: slow-poll
    expect: {first_delivery: "< 0.5 * slow-poll"}
  fast-poll:
    queue: {name: postgres, wake: poll, poll: 10ms}
    jobs: &one [{count: 1, when: idle.fired}]
    faults: &quiet-spell
      - {id: idle, do: mark, target: worker, time: 1500ms}
  notify-is-quieter:
    queue: *notify
    jobs: *one
    faults: *quiet-spell
    remedies: fast-poll
    expect: {idle_queries: "< 0.5 * fast-poll"}
  blocking-read-is-quieter:
    queue: *blocking
    jobs: *one
    faults: *quiet-spell
    remedies: fast-poll
    expect: {idle_queries: "< 0.5 * fast-poll"}
