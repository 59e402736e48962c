name: retry-backoff
about: >-
  Jobs fail three times and then succeed. With no retries they end dead. With exponential backoff each wait is
  longer than the one before, so they come back less often than under a constant delay.
claims: [retry-backoff]
queue: {name: redis-stream, backoff: 200ms, jitter: off, poll: 10ms}
redis: {hz: 100}
jobs: [{count: 3, fail: 3}]
cases:
  no-retries:
    queue: {attempts: 1}
    expect: {dead: 3}
  constant:
    queue: {backoff_factor: 1}
    expect: {duplicates: 9, retry_gap: "< 0.8 * exponential"}
  exponential:
    remedies: no-retries
    expect: {duplicates: 9, retry_gap: ">= 400ms", retry_growth: "> 1.3"}
