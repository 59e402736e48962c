queue: redis-stream
workers: 2
faults:
  - do: toxic
    target: worker
    type: latency
    stream: upstream
    attributes: {latency: 1500ms, jitter: 100ms}
    at: after-effect
    for: 1.5s
