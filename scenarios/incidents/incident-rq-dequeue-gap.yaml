name: incident-rq-dequeue-gap
about: >-
  Between its pop and its start an RQ job is in no queue and no registry, so a worker that dies there
  loses it. That still holds for a worker on several queues. On one queue, RQ now moves the job to an
  intermediate list, from which its clean-up fails or retries it a minute or more later.
  https://github.com/rq/rq/issues/1716
claims: [incident-rq-dequeue-gap]
requires:
  pip: [rq==3.1.0]
app:
  cwd: apps
  enqueue: rq_starter:send
  inspect: rq
redis: {}
jobs: 1
recover_within: 5s
cases:
  two-queues:
    app: {worker: rq worker --url $REDIS_URL urgent default}
    faults: [{do: kill, target: worker, wire: {match: BLPOP, side: reply}}]
    expect: {lost: 1}
  one-queue:
    app: {worker: rq worker --url $REDIS_URL default}
    faults: [{do: kill, target: worker, wire: {match: BLMOVE, side: reply}}]
    expect: {stranded: 1}
