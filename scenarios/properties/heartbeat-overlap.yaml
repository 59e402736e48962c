name: heartbeat-overlap
about: If a heartbeat does not reconnect, the lease expires under a running job, and a second worker runs it at the same time.
claims: [heartbeat-exclusion]
jobs: 1
work: 5s
workers: 2
faults: [{do: reset, target: worker, wire: "step:heartbeat"}]
cases:
  heartbeat-stops:
    queue: {name: planted, bug: heartbeat-stops}
    expect: {overlaps: 1}
  heartbeat-reconnects:
    queue: {name: postgres, lease: 2s}
    remedies: heartbeat-stops
    expect: {overlaps: 0}
