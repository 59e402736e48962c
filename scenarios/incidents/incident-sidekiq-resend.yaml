name: incident-sidekiq-resend
about: >-
  Redis takes a push whose reply never arrives, and the client sends it again, so the job runs twice. With no resend
  it runs once and the enqueue stays unknown. A stand-in for https://github.com/sidekiq/sidekiq/issues/3303
claims: [incident-sidekiq-resend]
queue: redis-list
sink: plain
jobs: 3
faults:
  - {do: drop-reply, target: producer, wire: {match: LPUSH, side: reply, nth: 2}}
cases:
  resend:
    queue: {resend: on}
    expect: {applied_twice: 1, unknown_enqueues: 0}
  no-resend:
    remedies: resend
    expect: {once: 3, unknown_enqueues: 1}
