name: incident-graphile-lock
about: >-
  The job of a crashed Graphile Worker stays locked for four hours, though the worker is back at once.
  `force_unlock_workers` frees it. https://github.com/graphile/worker/issues/210
claims: [incident-graphile-lock]
requires:
  npm: [graphile-worker@0.18.0, pg@8.23.1]
app:
  cwd: apps
  worker: node graphile.mjs worker
  producer: node graphile.mjs producer
  inspect: node graphile.mjs inspect
  actions: {unlock: node graphile.mjs unlock}
postgres: {}
# The worker does not wait for one job's completion to be written before it takes the next.
jobs: 1
recover_within: 1m
cases:
  locked:
    faults: [{do: kill, target: worker, at: before-effect}]
    expect: {stranded: 1}
  force-unlock:
    remedies: locked
    faults:
      - {id: crash, do: kill, target: worker, at: before-effect, until: unlock.fired}
      - {id: unlock, do: unlock, target: queue, when: crash.fired}
    expect: {absorbed: 1}
