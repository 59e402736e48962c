# A Sidekiq app with one job. Sidekiq loads it as the worker; run as a script, it is the producer.
require "json"
require "sidekiq"
require_relative "effect"

SIDEKIQ_6 = Sidekiq::VERSION.to_i == 6
require "redis_client" unless SIDEKIQ_6
Redis.silence_deprecations = true if SIDEKIQ_6
REDIS_ERROR = SIDEKIQ_6 ? Redis::BaseError : RedisClient::Error

class Handle
  include Sidekiq::Job

  def perform(key) = effect(key)
end

Sidekiq.configure_server do |config|
  # Sidekiq's own fetch pops the job, which is then lost if the process is killed.
  next if ENV["SETTINGS"] == "defaults"

  if SIDEKIQ_6
    require "sidekiq-reliable-fetch"
    Sidekiq::ReliableFetch.setup_reliable_fetch!(config)
  else
    require_relative "reliable_fetch"
    config[:fetch_class] = ReliableFetch
  end
end

# queuequake's protocol: a line `KEY` or `KEY JSON` in, an answer out.
if $PROGRAM_NAME == __FILE__
  $stdout.sync = true
  $stdin.each_line(chomp: true) do |line|
    key, batch = line.split(" ", 2)
    Handle.perform_in(JSON.parse(batch || "{}").fetch("delay", 0), key)
    puts "ok #{key}"
  rescue REDIS_ERROR => error
    # Not `fail`: Redis may have stored the job before the error.
    warn error.full_message
    puts "unknown #{key}"
  end
end
