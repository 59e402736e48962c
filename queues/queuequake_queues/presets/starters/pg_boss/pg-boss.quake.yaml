# Run it with: queuequake run pg-boss.quake.yaml
name: pg-boss-starter
about: What becomes of a job when its pg-boss worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  npm: [pg-boss@12.40.0]
app:
  setup: node pg_boss_starter.mjs setup
  worker: node pg_boss_starter.mjs worker
  producer: node pg_boss_starter.mjs producer
  inspect: pg-boss
postgres: {}
# pg-boss wakes a hundred times a second to watch its event loop. Nothing here counts those ticks.
clock: {skip_ticks: true}
jobs: 5
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 3}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 3}]
