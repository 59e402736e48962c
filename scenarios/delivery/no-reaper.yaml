name: no-reaper
about: >-
  A claimed job comes back only if something sweeps for it. With no reaper, the job of a killed worker
  stays in the store, claimed, while the other worker idles.
claims: [no-reaper]
jobs: 10
workers: 2
faults:
  - {do: kill, target: worker, at: before-effect, job: 5}
cases:
  postgres: {queue: {name: postgres, reaper: off}, expect: {stranded: 1}}
  postgres-swept: {queue: postgres, remedies: postgres}
  list: {queue: {name: redis-reliable-list, reaper: off}, expect: {stranded: 1}}
  list-reaped: {queue: redis-reliable-list, remedies: list}
  stream: {queue: {name: redis-stream, reaper: off}, expect: {stranded: 1}}
  stream-autoclaimed: {queue: redis-stream, remedies: stream}
