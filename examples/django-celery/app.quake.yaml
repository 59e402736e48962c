app:
  processes: Procfile
  request: {to: web, path: /orders, json: {email: "{key}@example.test"}, ref: id}
  inspect: celery
  effects:
    charge: {http: "POST https://localhost:8443/charges", ref: order}
    receipt: {smtp: "localhost:2525", repeatable: true}
redis: {}
postgres: {}
jobs: 3
cases:
  killed:
    faults: [{do: kill, target: worker, at: after-effect, effect: charge, job: 3}]
  reply-lost:
    faults: [{do: drop-reply, target: sink, at: after-effect, effect: charge, job: 3}]
