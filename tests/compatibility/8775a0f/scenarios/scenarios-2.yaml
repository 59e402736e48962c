queue: postgres
jobs:
  - {count: 10, rate: 100}
  - {count: 1, fail: permanent}
  - {count: 5, when: crash.healed}
faults:
  - {id: crash, do: kill, target: worker, at: after-effect, job: 10}
expect: {dead: 1}
