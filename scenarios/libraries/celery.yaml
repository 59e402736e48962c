name: celery
about: >-
  Celery against six faults, on its defaults and on its safest settings: late acks, requeueing when a pool
  process dies, and no prefetching.
claims: [library-celery]
requires:
  pip: ["celery[redis]==5.7.0"]
app:
  cwd: apps
  worker: celery --app celery_starter worker --concurrency 1
  enqueue: celery_starter:send
  inspect: celery
redis: {appendonly: yes}
jobs: 6
work: 300ms
# `visibility_timeout` is 3,600 s from the fetch, which precedes the fault, and Kombu scans every 100 s. An
# upper bound on `recovery` includes 30 s for the new worker to start and run the other jobs.
recover_within: 65m
cases:
  defaults-kill-before:
    about: >-
      The running task was acknowledged early, and is lost. Prefetched ones wait for the visibility
      timeout.
    app: &defaults {env: {SETTINGS: defaults}}
    faults: &kill-before [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: {lost: 1..2, recovery: &visibility-timeout 3570..3730}
  safest-kill-before:
    faults: *kill-before
    expect: {recovery: *visibility-timeout}
  defaults-kill-after:
    app: *defaults
    faults: &kill-after [{do: kill, target: worker, at: after-effect, job: 3}]
    expect: {lost: 0..1, recovery: *visibility-timeout}
  safest-kill-after:
    faults: *kill-after
    expect: {recovery: *visibility-timeout}
  defaults-kill-child:
    app: *defaults
    faults: &kill-child [{do: kill-child, target: worker, at: before-effect, job: 3}]
    recover_within: 10m  # no task is left unacknowledged
    expect: {lost: 1}
  safest-kill-child:
    faults: *kill-child
    expect: {recovery: "< 45"}  # the parent looks for lost pool processes every 5 s, and waits 10 s
  defaults-partition:
    app: *defaults
    faults: &partition [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
    recover_within: 10m
  safest-partition:
    faults: *partition
  defaults-drop-reply:
    app: *defaults
    faults: &drop-reply
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: BRPOP, side: reply}}
    recover_within: 10m
    expect: {lost: 1}
  safest-drop-reply:
    about: >-
      No setting helps: a task is nowhere between its BRPOP and the write to the unacked hash.
    faults: *drop-reply
    recover_within: 10m
    expect: {lost: 1}
  defaults-restart:
    about: >-
      In some trials the worker crashes as it reconnects, with an AttributeError in Kombu, and its
      prefetched tasks wait for the visibility timeout.
    app: *defaults
    faults: &restart [{do: restart, target: redis, at: before-effect, job: 3, for: 2s}]
  safest-restart:
    faults: *restart
