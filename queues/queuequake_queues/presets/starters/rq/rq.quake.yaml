# Run it with: queuequake run rq.quake.yaml
# To see RQ on its defaults, add: --set app.env.SETTINGS=defaults
name: rq-starter
about: What becomes of a job when its RQ worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  pip: [rq==3.1.0]
app:
  worker: python rq_starter.py
  enqueue: rq_starter:send
  inspect: rq
redis: {appendonly: yes}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
