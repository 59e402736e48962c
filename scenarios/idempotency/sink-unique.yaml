name: sink-unique
about: >-
  A worker dies after a job's effect, so the job is delivered again. A plain sink applies it twice; a unique
  key with ON CONFLICT DO NOTHING, in the effect's own transaction, absorbs the repeat.
claims: [sink-unique]
queue: postgres
jobs: 5
faults:
  - {do: kill, target: worker, at: after-effect, job: 3}
cases:
  plain: {sink: plain, expect: {applied_twice: 1}}
  unique-key: {sink: postgres, remedies: plain, expect: {absorbed: 1}}
