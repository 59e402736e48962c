queue: redis-stream
workers: 2
faults:
  - {id: pause, do: freeze, target: worker, at: before-effect, job: 5, for: 600ms}
  - {do: drop-reply, target: worker, when: pause.fired, wire: {match: XACK}}
