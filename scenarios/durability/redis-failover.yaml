name: redis-failover
about: >-
  Redis acknowledges a job before its replica has it. The replica misses the last ten of twenty jobs and
  is then promoted, by hand or by Sentinel, so they are lost. redis-wait shows what WAIT changes.
claims: [redis-failover]
queue: redis-stream
redis: {appendonly: yes, appendfsync: always}
jobs: 20
faults:
  - {do: exec, target: redis, command: "PUBLISH sync now\nWAIT 1 0", at: after-enqueue, job: 10}
  - {do: partition, target: replica, at: before-enqueue, job: 11, until: failover.healed}
  - {id: failover, do: failover, target: redis, at: after-enqueue, job: 20}
  - {do: start, target: worker, when: failover.healed}
expect: {once: 10, lost: 10}
cases:
  by-hand: {topology: [replica]}
  sentinel: {topology: [replica, sentinel]}
