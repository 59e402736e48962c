require "sidekiq"
require "sidekiq/api"
require "sidekiq/job_retry"
require "sidekiq-reliable-fetch"

Redis.silence_deprecations = true
Sidekiq.logger.level = :fatal

class Job
  include Sidekiq::Worker
end

def record_job(key, state = "ready")
  puts "#{key} #{state}"
  key
end

def claim_job(key, **options)
  Job.set(queue: "claimed", **options).perform_async(key)
  Sidekiq::ReliableFetch.new(queues: ["claimed"]).retrieve_work
end

def fail_job(work)
  Sidekiq::JobRetry.new.global(work.job, "claimed") { raise "as planned" }
rescue Sidekiq::JobRetry::Handled
  work.acknowledge
end

Job.perform_async(record_job("plain"))
Job.set(queue: "other").perform_async("order" => { "lines" => [record_job("nested")] })
Job.perform_in(600, record_job("later", "delayed"))
# What Active Job's adapter pushes.
record = { "_aj_globalid" => "gid://shop/Order/#{record_job("70001")}" }
Sidekiq::Client.push("class" => "JobWrapper", "wrapped" => "Ship", "args" => [{ "arguments" => [record] }])

claim_job(record_job("acknowledged", "finished")).acknowledge
fail_job(claim_job(record_job("retried", "delayed")))
fail_job(claim_job(record_job("exhausted", "dead"), retry: 0))
interrupted = claim_job(record_job("interrupted", "dead"), interrupted_count: 3)
Sidekiq::ReliableFetch.new(queues: ["claimed"]).bulk_requeue([interrupted], nil)
claim_job(record_job("working", "running"))
Job.set(queue: "basic").perform_async(record_job("popped", "gone"))
require "sidekiq/fetch"
Sidekiq::BasicFetch.new(queues: ["basic"]).retrieve_work

# The keys that redis-namespace would write, in another database.
elsewhere = Redis.new(url: ENV["REDIS_URL"].sub(/\d+\z/, "2"))
elsewhere.lpush("shop:queue:default", Sidekiq.dump_json("class" => "Job", "args" => [record_job("namespaced")]))
elsewhere.zadd("shop:retry", 0, Sidekiq.dump_json("class" => "Job", "args" => [record_job("namespaced-retry", "delayed")]))
