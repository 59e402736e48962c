# Run it with: queuequake run dramatiq.quake.yaml
name: dramatiq-starter
about: What becomes of a job when its Dramatiq worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  pip: ["dramatiq[redis]==2.2.1"]
app:
  worker: dramatiq dramatiq_starter --processes 1 --threads 2
  enqueue: dramatiq_starter:send
  inspect: dramatiq
redis: {appendonly: yes}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
