app:
  setup: node migrate.js
  worker: node worker.js
  producer: node feed.js
  inspect: bullmq
redis: {}
postgres: {}
jobs: 5
cases:
  crash:
    faults: [{do: kill, target: worker, at: before-effect, job: 3}]
  repeat:
    faults: [{do: kill, target: worker, at: after-effect, job: 3}]
    expect: {duplicates: ">= 1"}
    app: {effects: node payments.js}
