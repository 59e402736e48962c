name: lease-too-long
about: >-
  The job of a killed worker waits until its lease runs out, though the worker is back at once. A shorter lease
  shortens the recovery.
claims: [lease-too-long]
queue: {name: postgres}
jobs: 1
faults:
  - {do: kill, target: worker, at: before-effect}
cases:
  long: {queue: {lease: 1.5s}, expect: {recovery: 1s..3s}}
  short: {queue: {lease: 100ms}, remedies: long, expect: {recovery: "< 0.5 * long"}}
