name: power-cut
about: A power cut loses what Redis had not fsynced.
queue: redis-stream
redis: {appendonly: yes}
jobs: 50
faults:
  - {id: cut, do: power-loss, target: redis, when: enqueued}
  - {do: start, target: worker, when: cut.healed}
cases:
  never:  {redis: {appendfsync: no}, expect: {lost: ">= 1"}}
  always: {redis: {appendfsync: always}, remedies: never}
