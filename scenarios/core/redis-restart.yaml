name: redis-restart
about: >-
  Redis is restarted cleanly under a backlog. It writes its log out first, so nothing is lost whatever
  `appendfsync` says, and the worker reconnects.
claims: [clean-restart]
queue: redis-stream
redis: {appendonly: yes}
jobs: [{count: 1}, {count: 19, when: pause.fired}]
faults:
  - {id: pause, do: freeze, target: worker, at: before-effect, job: 1, until: restart.healed}
  - {id: restart, do: restart, target: redis, at: after-enqueue, job: 20}
expect: {unaccepted: 0, restarts: 0}
cases:
  always: {redis: {appendfsync: always}}
  everysec: {redis: {appendfsync: everysec}}
  "no": {redis: {appendfsync: no}}
