name: outbox-loses-redis
about: >-
  Redis comes back empty after the relay has published every job. An outbox that is done with a row once
  it is published loses them all, and a reconciler publishes them again.
claims: [outbox-reconciler]
redis: {save: ""}
jobs: 10
faults:
  - {id: wipe, do: kill, target: redis, at: after-publish, job: 10}
  - {do: start, target: worker, when: wipe.healed}
cases:
  no-reconciler:
    queue: {name: outbox, reconciler: off}
    expect: {lost: 10}
  reconciler:
    queue: outbox
    remedies: no-reconciler
