name: delay-after-rescue
about: A reaper that resets the due time of more than the job that it rescues runs delayed jobs early.
claims: [delay-survives-rescue]
jobs: [{count: 1, delay: 5s}, {count: 1}]
faults: [{do: kill, target: worker, at: before-effect, job: 2}]
cases:
  resets-every-job:
    queue: {name: planted, bug: rescue-resets-delays}
    expect: {early: 1}
  resets-none:
    queue: postgres
    remedies: resets-every-job
    expect: {early: 0}
