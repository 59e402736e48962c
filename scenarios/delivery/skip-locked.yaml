name: skip-locked
about: >-
  Ten workers each hold a row's lock for as long as its job runs. With SKIP LOCKED they run ten different
  jobs at once; with plain FOR UPDATE nine wait for the first row, and the jobs run one by one.
claims: [skip-locked]
queue: {name: postgres, claim: held-open, wake: poll, timeout: 30s}
jobs: 10
workers: 10
cases:
  for-update:
    queue: {skip_locked: off}
    faults:
      - {do: stall, target: sink, at: before-effect, job: 1, for: 700ms}
    expect: {max_in_flight: 1, once: 10}
  skip-locked:
    remedies: for-update
    # No job may end until the tenth has begun, which would never happen if the workers waited.
    faults:
      - {do: stall, target: sink, time: 0s, until: tenth.healed}
      - {id: tenth, do: stall, target: sink, at: before-effect, job: 10, for: 700ms}
    expect: {max_in_flight: 10, once: 10}
