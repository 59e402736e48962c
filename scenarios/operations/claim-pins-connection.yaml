name: claim-pins-connection
about: >-
  Four workers share a pool of two connections. Claims that are held open pin one each, so two jobs run at a time.
  Short claims let all four run.
claims: [claim-held-open]
requires: {programs: [pgbouncer]}
queue: {name: postgres, wake: poll, timeout: 30s}
topology: {pooler: {pool_mode: transaction, default_pool_size: 2}}
jobs: 4
workers: 4
cases:
  held-open:
    queue: {claim: held-open}
    faults:
      - &late-workers {do: start, target: workers, when: enqueued}
      - {do: stall, target: sink, time: 0s, until: last.healed}
      - {id: last, do: mark, target: worker, at: before-effect, job: 2, for: 700ms}
    expect: {max_in_flight: 2}
  short-claim:
    faults:
      - *late-workers
      # No job may end until the fourth has begun, which would never happen if each pinned a connection.
      - {do: stall, target: sink, time: 0s, until: last.healed}
      - {id: last, do: mark, target: worker, at: before-effect, job: 4, for: 700ms}
    remedies: held-open
    expect: {max_in_flight: 4}
