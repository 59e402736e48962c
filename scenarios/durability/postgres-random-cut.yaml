name: postgres-random-cut
about: >-
  The power fails three times, at random moments, while jobs are enqueued and worked and a backlog grows.
  With its defaults PostgreSQL loses none. It is also the scenario to give to `compare`.
claims: [postgres-durable]
queue: postgres
jobs: 150
rate: 200
work: 10ms
faults:
  - {id: under-way, do: mark, target: producer, at: after-enqueue, job: 10}
  - {do: power-loss, target: postgres, when: under-way.fired, time: 50ms..250ms, times: 3}
