queue: redis-list
faults:
  - {do: kill, target: worker, at: before-effect, job: 10}
expect: {lost: 1}
