name: partial-index
about: >-
  The table holds 120,000 finished jobs. An index over all rows grows with them and slows each claim. One over
  claimable rows alone stays small and fast.
claims: [partial-index]
queue: {name: postgres, history: 120000, timeout: 30s}
# Commits that waited for the disk would blur the time of a claim.
postgres: {synchronous_commit: off}
jobs: 30
cases:
  full:
    queue: {index: full}
  partial:
    remedies: full
    expect: {index_size.jobs_claimable: "< 0.05 * full", query_time: "< 0.5 * full"}
