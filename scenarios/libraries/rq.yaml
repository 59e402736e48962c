name: rq
about: >-
  RQ against six faults, on its defaults and on its safest settings: a Retry on every job.
claims: [library-rq]
requires:
  pip: [rq==3.1.0]
app:
  cwd: apps
  worker: python rq_starter.py
  enqueue: rq_starter:send
  inspect: rq
redis: {appendonly: yes}
jobs: 6
work: 300ms
# A job is abandoned 90 s after its last heartbeat. Maintenance is due every 600 s, but an idle worker
# checks only when its 405 s dequeue times out, so it runs every 810 s. An upper bound on `recovery`
# includes 30 s for the new worker to start and run the other jobs.
recover_within: 30m
cases:
  defaults-kill-before:
    about: Maintenance moves the abandoned job, which has no Retry, to the failed registry.
    app: &defaults {env: {SETTINGS: defaults}}
    faults: &kill-before [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: {dead: 1}
  safest-kill-before:
    faults: *kill-before
    expect: &retried {recovery: 810..840}
  defaults-kill-after:
    app: *defaults
    faults: &kill-after [{do: kill, target: worker, at: after-effect, job: 3}]
  safest-kill-after:
    faults: *kill-after
    expect: *retried
  defaults-kill-child:
    about: >-
      The worker outlives its work horse, and fails the job, which has no Retry.
    app: *defaults
    faults: &kill-child [{do: kill-child, target: worker, at: before-effect, job: 3}]
    expect: {dead: 1}
  safest-kill-child:
    faults: *kill-child
    expect: {recovery: "< 30"}
  defaults-partition:
    app: *defaults
    faults: &partition [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
  safest-partition:
    faults: *partition
  defaults-drop-reply:
    app: *defaults
    faults: &drop-reply
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: BLMOVE, side: reply}}
    expect: {dead: 1}
  safest-drop-reply:
    about: >-
      One maintenance run notes the job in the intermediate list, and the next retries it.
    faults: *drop-reply
    expect: {recovery: 1620..1650}
  defaults-restart:
    about: >-
      The work horse cannot record its success, so maintenance moves the job to the failed registry.
    app: *defaults
    faults: &restart [{do: restart, target: redis, at: before-effect, job: 3, for: 2s}]
  safest-restart:
    faults: *restart
