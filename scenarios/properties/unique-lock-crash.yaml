name: unique-lock-crash
about: >-
  A uniqueness lock that is released after the ack stays for ever if the worker dies in between, and later jobs
  are discarded. Released with the ack, it discards only true duplicates.
claims: [atomic-unlock]
jobs:
  - {count: 3, unique: account-1}
  - {count: 1, unique: account-1, when: later.fired}
faults:
  - {id: late, do: start, target: worker, when: enqueued}
  - {id: crash, do: kill, target: worker, when: late.fired, wire: {match: "step:ack", side: reply}}
  - {id: later, do: mark, target: worker, when: crash.healed, time: 1500ms}
cases:
  after-the-ack:
    queue: {name: planted, bug: unlock-after-ack}
    expect: {deduplicated: 2, lost: 1}
  with-the-ack:
    queue: {name: postgres, unique: on}
    remedies: after-the-ack
    expect: {deduplicated: 2}
