-- `fencing: off` on Redis: a failure is recorded even if another worker owns or has finished the job.

-- name: retry
release_job()
schedule(record_failure(args.payload, 'failures', args.error), args.delay)
return 1

-- name: bury
release_job()
push_dead(record_failure(args.payload, 'failures', args.error))
return 1
