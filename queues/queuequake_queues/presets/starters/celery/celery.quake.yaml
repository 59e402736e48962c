# Run it with: queuequake run celery.quake.yaml
# To see Celery on its defaults, add: --set app.env.SETTINGS=defaults
name: celery-starter
about: What becomes of a job when its Celery worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  pip: ["celery[redis]==5.7.0"]
app:
  worker: celery --app celery_starter worker --concurrency 1
  enqueue: celery_starter:send
  inspect: celery
redis: {appendonly: yes}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
