name: outside-provider
about: >-
  A key in our own database cannot commit together with a call to a provider. Committed after the call, a
  crash repeats the call; committed before it, a crash skips the call. Giving the provider the key cures both.
claims: [sink-external]
queue: {name: postgres}
jobs: 5
cases:
  # The sink stands for the provider. A key that is made up for each call tells it nothing.
  key-after-call:
    queue: {handler: local-key, idempotency_key: worker}
    faults: &after
      - {do: kill, target: worker, at: after-effect, job: 3}
    expect: {applied_twice: 1}
  key-before-call:
    queue: {handler: local-key-first, idempotency_key: worker}
    faults: &before
      - {do: kill, target: worker, at: before-effect, job: 3}
    expect: {lost: 1}
  provider-key-killed-after:
    faults: *after
    remedies: key-after-call
    expect: {absorbed: 1}
  provider-key-killed-before:
    faults: *before
    remedies: key-before-call
    expect: {absorbed: 1}
