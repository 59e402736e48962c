# Run it with: queuequake run huey.quake.yaml
# To see huey on its defaults, add: --set app.env.SETTINGS=defaults
name: huey-starter
about: What becomes of a job when its huey worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  pip: [huey==3.6.1, redis==8.2.1]
app:
  worker: huey_consumer huey_starter.huey
  enqueue: huey_starter:send
  inspect: huey
redis: {appendonly: yes}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
    # huey keeps the task as a dead letter, and does not run it again by itself.
    expect: {dead: 1}
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
