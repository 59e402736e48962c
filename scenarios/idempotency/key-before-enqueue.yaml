name: key-before-enqueue
about: >-
  A job runs again after a crash, after a relay has published it twice, and after a replay of dead letters.
  A key assigned before the enqueue is the same each time; one made in the worker never is.
claims: [key-before-enqueue]
jobs: 3
cases:
  retry-worker-key:
    queue: {name: redis-stream, idempotency_key: worker}
    faults: &retry
      - {do: kill, target: worker, at: after-effect, job: 2}
    expect: {applied_twice: 1}
  retry-job-key:
    queue: redis-stream
    faults: *retry
    remedies: retry-worker-key
    expect: {absorbed: 1}
  republish-worker-key:
    queue: {name: outbox, idempotency_key: worker}
    faults: &republish
      - {id: crash, do: kill, target: relay, at: after-publish, job: 2}
      # A worker that finished the first copy in time would spare the relay the second.
      - {do: start, target: worker, at: after-publish, job: 3}
    expect: {applied_twice: 1}
  republish-job-key:
    queue: outbox
    faults: *republish
    remedies: republish-worker-key
    expect: {absorbed: 1}
  replay-worker-key:
    queue: {name: postgres, rescues: 0, idempotency_key: worker}
    faults: &replay
      - {do: kill, target: worker, at: after-effect, job: 2}
      # The sweep answers with a row once it has buried that job.
      - {do: replay-dead, target: queue, wire: {match: "step:sweep", side: reply}}
    expect: {applied_twice: 1}
  replay-job-key:
    queue: {name: postgres, rescues: 0}
    faults: *replay
    remedies: replay-worker-key
    expect: {absorbed: 1}
