queue: redis-stream
redis: {appendonly: yes, appendfsync: no}
jobs: 50
faults:
  - {id: cut, do: power-loss, target: redis, when: enqueued}
  - {do: start, target: worker, when: cut.healed}
expect: {lost: 50}
