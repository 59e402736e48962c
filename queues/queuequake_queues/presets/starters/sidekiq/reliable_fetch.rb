# A minimal reliable fetch for Sidekiq 7 and 8, whose API gitlab-sidekiq-fetcher 0.8 does not support.
# It moves each job to a working list of the process, and requeues the lists whose heartbeat has expired.
require "securerandom"
require "sidekiq/fetch"

class ReliableFetch < Sidekiq::BasicFetch
  # In seconds, with the values of gitlab-sidekiq-fetcher.
  HEARTBEAT_INTERVAL = 20
  HEARTBEAT_TTL = 60
  POLL_INTERVAL = 5

  UnitOfWork = Struct.new(:queue, :job, :config, :working_list) do
    def queue_name = queue.delete_prefix("queue:")
    def acknowledge = config.redis { |redis| redis.call("LREM", working_list, 1, job) }

    def requeue
      config.redis do |redis|
        redis.multi do |transaction|
          transaction.call("LREM", working_list, 1, job)
          transaction.call("RPUSH", queue, job)
        end
      end
    end
  end

  def initialize(capsule)
    super
    @owner_id = SecureRandom.hex(8)
    send_heartbeat
    Thread.new do
      loop do
        sleep HEARTBEAT_INTERVAL
        send_heartbeat
        requeue_orphans
      rescue RedisClient::Error, ConnectionPool::TimeoutError => error
        logger.warn("ReliableFetch heartbeat failed: #{error.message}")
      end
    end
  end

  def retrieve_work
    queues_cmd.each do |queue|
      working_list = "working:#{queue}:#{@owner_id}"
      job = redis { |redis| redis.call("LMOVE", queue, working_list, "RIGHT", "LEFT") }
      return UnitOfWork.new(queue, job, config, working_list) if job
    end
    sleep POLL_INTERVAL
    nil
  end

  def bulk_requeue(units) = units.each(&:requeue)

  private

  def send_heartbeat = redis { |redis| redis.call("SET", "heartbeat:#{@owner_id}", 1, "EX", HEARTBEAT_TTL) }

  def requeue_orphans
    redis do |redis|
      redis.scan("MATCH", "working:queue:*", "COUNT", 1000) do |working_list|
        queue, _, owner_id = working_list.delete_prefix("working:").rpartition(":")
        next if redis.call("EXISTS", "heartbeat:#{owner_id}") == 1

        nil while redis.call("LMOVE", working_list, queue, "LEFT", "RIGHT")
      end
    end
  end
end
