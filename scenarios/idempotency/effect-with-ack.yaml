name: effect-with-ack
about: >-
  The effect is a row in a table with no unique key, and the worker dies after writing it. Committed by itself,
  the row is written twice. In one transaction with the ack, the first row is rolled back.
claims: [effect-with-ack]
jobs: 5
faults:
  - {do: kill, target: worker, at: before-ack, job: 3}
cases:
  two-transactions:
    queue: {name: postgres, handler: own-table}
    expect: {applied_twice: 1}
  one-transaction:
    queue: {name: postgres, handler: with-ack}
    remedies: two-transactions
    expect: {duplicates: 1}
