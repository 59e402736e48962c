# Run it with: queuequake run procrastinate.quake.yaml
# To see Procrastinate on its defaults, add: --set app.env.SETTINGS=defaults
name: procrastinate-starter
about: What becomes of a job when its Procrastinate worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  pip: [procrastinate==3.12.0, "psycopg[binary]==3.3.11"]
app:
  setup: python -m procrastinate --app procrastinate_starter.app schema --apply
  worker: python -m procrastinate --app procrastinate_starter.app worker
  enqueue: procrastinate_starter:send
  inspect: procrastinate
postgres: {}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
