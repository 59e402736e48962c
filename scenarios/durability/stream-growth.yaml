name: stream-growth
about: XACK deletes nothing, so a stream that nobody trims still holds every job that has finished.
claims: [stream-growth]
queue: redis-stream
jobs: 60
work: 5ms
cases:
  untrimmed:
    queue: {trim: off}
    expect: {stream_length: ">= 60"}
  trimmed:
    queue: {trim: finished}
    expect: {stream_length: "< 0.5 * untrimmed"}
    remedies: untrimmed
