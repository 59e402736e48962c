name: permanent-error
about: >-
  Two jobs fail in a way that cannot get better. A worker that treats all errors alike uses up five attempts on
  each; one that knows the error buries them after the first.
claims: [permanent-error]
queue: {name: redis-stream, attempts: 5}
jobs: [{count: 2, fail: permanent}, {count: 3}]
expect: {dead: 2, once: 3}
cases:
  retried: {queue: {retry_permanent: on}, expect: {max_deliveries: 5}}
  buried-at-once: {remedies: retried, expect: {max_deliveries: 1}}
