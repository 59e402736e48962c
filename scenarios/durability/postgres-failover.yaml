name: postgres-failover
about: >-
  The standby is cut off, and promoted a second later. An asynchronous one lacks the jobs that were
  committed meanwhile. With a synchronous one those commits never return, so no accepted job is lost.
claims: [postgres-failover]
queue: postgres
topology: [replica]
jobs: 20
faults:
  - {id: apart, do: partition, target: replica, at: before-commit, job: 11, until: failover.healed}
  - {id: failover, do: failover, target: postgres, when: apart.fired, time: 1s}
  - {do: start, target: worker, when: failover.healed}
cases:
  asynchronous:
    expect: {lost: ">= 1"}
  synchronous:
    postgres: {synchronous_standby_names: "*"}
    expect: {once: ">= 10", unaccepted: ">= 1"}
    remedies: asynchronous
