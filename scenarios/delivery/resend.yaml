name: resend
about: >-
  The store takes a job, and its reply is lost. A producer that sends the job again has it applied twice;
  one that reports the enqueue as unknown has it applied once.
claims: [partition-producer]
sink: plain
jobs: 5
cases:
  redis-resend:
    queue: {name: redis-stream, resend: on}
    faults: &xadd
      - {do: drop-reply, target: producer, wire: {match: XADD, side: reply, nth: 3}}
    expect: {applied_twice: 1, unknown_enqueues: 0}
  redis-unknown:
    queue: redis-stream
    faults: *xadd
    remedies: redis-resend
    expect: {once: 5, unknown_enqueues: 1}
  postgres-resend:
    queue: {name: postgres, resend: on}
    faults: &commit
      - {do: drop-reply, target: producer, wire: {match: COMMIT, side: reply, nth: 3}}
    expect: {applied_twice: 1, unknown_enqueues: 0}
  postgres-unknown:
    queue: postgres
    faults: *commit
    remedies: postgres-resend
    expect: {once: 5, unknown_enqueues: 1}
