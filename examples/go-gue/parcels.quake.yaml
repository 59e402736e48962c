app:
  processes: Procfile
  request: {to: web, path: /parcels, form: {recipient: "{key}"}, ref: parcel_id}
  effects:
    purchase: {http: "POST https://127.0.0.1:9443/labels", ref: parcel_id, reply: {tracking_code: T1}}
    label: {sql: SELECT parcel_id FROM label}
postgres: {}
jobs: 3
recover_within: 10m
cases:
  killed-before-purchase:
    faults: [{do: kill, target: worker, at: before-effect, job: 2}]
  killed-after-purchase:
    faults: [{do: kill, target: worker, at: after-effect, job: 2}]
