name: celery-two-beats
about: >-
  A deploy starts the new Celery beat before it stops the old one, and each sends the tick that falls due in
  between. A task that claims its due time with SET NX runs it once.
claims: [celery-two-beats]
requires:
  pip: ["celery[redis]==5.7.0"]
app:
  cwd: apps
  # Each beat process has a new schedule file, as in a new container.
  processes:
    worker: celery --app celery_beat worker --pool solo --without-gossip --without-mingle --without-heartbeat
    beat: {command: celery --app celery_beat beat --schedule $TMPDIR/beat-$$, count: 2}
  enqueue: celery_beat:send
  inspect: celery
redis: {}
jobs: 0
observe: 1s
periodic: {cron: "*/2 * * * *", for: 8m}
faults:
  - {id: tick, do: mark, target: worker, at: after-effect, job: any}
  - {id: new, do: start, target: beat-2, when: tick.fired, time: 30s}
  - {do: term, target: beat-1, when: new.fired, time: 2m, for: forever}
cases:
  both-send:
    expect: {ticks_repeated: 1}
  task-claims-the-tick:
    app: {env: {CLAIM_TICKS: "1"}}
    remedies: both-send
