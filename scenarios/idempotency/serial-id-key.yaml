name: serial-id-key
about: >-
  A crash that loses commits also winds the sequence back, so new jobs get the ids of finished ones. With the id
  as the idempotency key, the sink takes them for repeats and they are never applied.
claims: [serial-id-key]
postgres: {synchronous_commit: off, wal_writer_delay: 10s}
jobs:
  # More than the 32 values by which a sequence is logged ahead.
  - {count: 45}
  - {count: 10, when: cut.healed}
faults:
  - {id: cut, do: power-loss, target: postgres, at: after-effect, job: 45}
cases:
  serial-id:
    queue: {name: postgres, idempotency_key: id}
    expect: {lost: ">= 1", suppressed: ">= 1"}
  job-key:
    queue: postgres
    remedies: serial-id
    expect: {suppressed: 0}
