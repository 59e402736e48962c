name: retry-jitter
about: >-
  A provider hangs, and then fails twelve jobs at the same moment. Without jitter their retries arrive together
  too; with it, they are spread over the backoff, and the peak is lower.
claims: [retry-jitter]
queue: {name: redis-list, backoff: 2s, max_backoff: 2s}
# At the default of 10, idle workers would all wake on the same tick, and bunch the retries themselves.
redis: {hz: 100}
jobs: [{count: 12, fail: 1}]
workers: 12
faults:
  - {do: stall, target: sink, time: 0s, until: all-waiting.fired}
  - {id: all-waiting, do: mark, target: worker, at: before-effect, job: 12}
expect: {duplicates: 12}
cases:
  no-jitter: {queue: {jitter: off}}
  jitter: {remedies: no-jitter, expect: {peak_retry_rate: "< 0.7 * no-jitter"}}
