requires:
  python: "3.10"                            # from conda-forge; the default is queuequake's own interpreter
  pip: ["celery[redis]==5.2.3"]
  npm: [bullmq@6.9.0, ioredis@6.2.0]
  go: [github.com/riverqueue/river@v0.51.2]
  programs: [pgbouncer]                     # must be on the machine already
