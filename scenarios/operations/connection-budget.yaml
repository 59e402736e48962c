name: connection-budget
about: >-
  Five workers compete for four connections, and take the producer's while it restarts. Its enqueues are refused
  until two workers stop. With a connection for each process, none is refused.
claims: [connection-budget]
# One connection to a worker.
queue: {name: postgres, wake: poll, heartbeat: off}
workers: 5
jobs: [{count: 1}, {count: 4, when: restart.healed}]
# The faults only free and take connections; none is meant to affect a job.
faults:
  - {id: restart, do: kill, target: producer, at: after-ack, job: 1, until: taken.fired, idle: true}
  - {do: start, target: worker-4, when: restart.fired, idle: true}
  - {id: taken, do: mark, target: worker-4, wire: {match: "step:claim", side: reply, reply: empty}}
  - {do: start, target: worker-5, when: taken.fired, idle: true}
  - {do: kill, target: worker-1, at: before-enqueue, job: 5, for: forever, idle: true}
  - {do: kill, target: worker-2, at: before-enqueue, job: 5, for: forever, idle: true}
cases:
  # Three connections are reserved for superusers, and the harness holds one.
  four-connections:
    postgres: {max_connections: 8}
    expect: {rejected_enqueues: 3..4, refused_connections: ">= 3"}
  # An inspection takes one more for a moment, in which a process that connects would be refused.
  six-connections:
    postgres: {max_connections: 11}
    remedies: four-connections
    expect: {rejected_enqueues: 0, refused_connections: 0}
