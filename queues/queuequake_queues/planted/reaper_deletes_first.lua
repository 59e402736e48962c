-- name: sweep
release_due()
local expired_workers = redis.call('ZRANGEBYSCORE', WORKERS, '-inf', now())
table.insert(expired_workers, args.me)
renew_lease()
local abandoned = {}
for _, worker in ipairs(expired_workers) do
  local key = get_processing_key(worker)
  if redis.call('EXISTS', key) == 1 then table.insert(abandoned, key) end
end
return abandoned
