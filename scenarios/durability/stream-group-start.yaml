name: stream-group-start
about: >-
  Twenty jobs are in the stream before a worker creates its group. A group created at `$` never sees
  them, and one created at `0` does.
claims: [stream-group-start]
queue: redis-stream
jobs: 20
faults:
  - {id: no-group, do: exec, target: redis, command: XGROUP DESTROY jobs workers, at: before-enqueue, job: 1}
  - {do: start, target: worker, when: enqueued}
cases:
  at-the-end:
    queue: {group_start: $}
    expect: {lost: 20}
  at-the-beginning:
    queue: {group_start: 0}
    expect: {once: 20}
    remedies: at-the-end
