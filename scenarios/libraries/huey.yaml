name: huey
about: >-
  huey against six faults, on its defaults and on its safest settings: `acks=True`.
claims: [library-huey]
requires:
  pip: [huey==3.6.1, redis==8.2.1]
app:
  cwd: apps
  worker: huey_consumer huey_starter.huey
  enqueue: huey_starter:send
  inspect: huey
redis: {appendonly: yes}
jobs: 6
work: 300ms
# `lease_timeout` is 300 s.
recover_within: 10m
cases:
  defaults-kill-before:
    app: &defaults {env: {SETTINGS: defaults}}
    faults: &kill-before [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: {lost: 1}
  safest-kill-before:
    about: >-
      An expired lease makes a dead letter. Running it again is left to the app.
    faults: *kill-before
    expect: {dead: 1}
  defaults-kill-after:
    app: *defaults
    faults: &kill-after [{do: kill, target: worker, at: after-effect, job: 3}]
  safest-kill-after:
    faults: *kill-after
  defaults-kill-child:
    app: *defaults
    faults: &kill-child [{do: kill-child, target: worker, at: before-effect, job: 3}]
    expect: {lost: 1}
  safest-kill-child:
    faults: *kill-child
    expect: {dead: 1}
  defaults-partition:
    app: *defaults
    faults: &partition [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
  safest-partition:
    faults: *partition
  defaults-drop-reply:
    app: *defaults
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: BRPOP, side: reply}}
    expect: {lost: 1}
  safest-drop-reply:
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: huey.wake.starter huey.lease_items, side: reply}}
    expect: {dead: 1}
  defaults-restart:
    app: *defaults
    faults: &restart [{do: restart, target: redis, at: before-effect, job: 3, for: 2s}]
  safest-restart:
    faults: *restart
