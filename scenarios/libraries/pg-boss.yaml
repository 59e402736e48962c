name: pg-boss
about: >-
  pg-boss against six faults, on its defaults, which are also its safest settings.
claims: [library-pg-boss]
requires:
  npm: [pg-boss@12.40.0]
app:
  cwd: apps
  setup: node pg_boss_starter.mjs setup
  worker: node pg_boss_starter.mjs worker
  producer: node pg_boss_starter.mjs producer
  inspect: pg-boss
postgres: {}
# pg-boss wakes a hundred times a second to watch its event loop. Nothing here counts those ticks.
clock: {skip_ticks: true}
jobs: 6
work: 300ms
# A job expires 900 s after its fetch. The supervisor runs every 60 s, and skips a queue that it monitored
# less than 60 s ago. An upper bound on `recovery` includes 30 s for the new worker to start and run the
# other jobs.
recover_within: 30m
cases:
  safest-kill-before:
    faults: [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: &expired {recovery: 895..1050}
  safest-kill-after:
    faults: [{do: kill, target: worker, at: after-effect, job: 3}]
    expect: *expired
  safest-kill-child:
    faults: [{do: kill-child, target: worker, at: before-effect, job: 3}]
    expect: *expired
  safest-partition:
    faults: [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
  safest-drop-reply:
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: "j.name = 'starter'", side: reply}}
    expect: *expired
  safest-restart:
    faults: [{do: restart, target: postgres, at: before-effect, job: 3, for: 2s}]
