name: transactional-enqueue
about: >-
  An order and its job, written in one transaction, exist together or not at all wherever the producer dies.
  A job with a transaction of its own is lost if the producer dies between the two.
claims: [transactional-enqueue]
queue: postgres
jobs: 5
cases:
  two-transactions:
    queue: {enqueue: after-commit}
    faults: &after-commit
      - {do: kill, target: producer, at: after-commit, job: 3}
    expect: {lost: 1, once: 4}
  dies-after-commit:
    faults: *after-commit
    remedies: two-transactions
    expect: {once: 5, unknown_enqueues: 1}
  dies-during-commit:
    faults:
      - {do: kill, target: producer, wire: {match: COMMIT, side: reply, nth: 3}}
    expect: {once: 5, unknown_enqueues: 1}
  dies-before-commit:
    faults:
      # With the order written, and then with both the order and the job written.
      - {do: kill, target: producer, wire: {match: "step:place_order", side: reply, nth: 2}}
      - {do: kill, target: producer, at: before-commit, job: 4}
    expect: {unaccepted: 2, once: 3}
  rolls-back:
    jobs: [{count: 2, rollback: true}, {count: 3}]
    expect: {unaccepted: 2, once: 3}
