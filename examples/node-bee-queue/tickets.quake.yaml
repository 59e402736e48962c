app:
  processes: Procfile
  request: {to: web, path: /bookings, json: {email: "{key}@example.com", seats: 2}}
  effects:
    charge: {http: "POST https://localhost:8443/charges"}
    ticket: {smtp: "127.0.0.1:2525", repeatable: true}
redis: {}
jobs: 3
recover_within: 10m
cases:
  killed-before-charge:
    faults: [{do: kill, target: worker, at: before-effect, effect: charge, job: 2}]
  killed-after-charge:
    faults: [{do: kill, target: worker, at: after-effect, effect: charge, job: 2}]
