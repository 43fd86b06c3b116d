# Enqueues each line of stdin for Sidekiq. Loaded by `sidekiq -r`, it prints each and exits after $TOTAL.
require 'sidekiq'

Redis.silence_deprecations = true
connection = { url: "redis://127.0.0.1:#{ENV.fetch('PORT')}" }
Sidekiq.configure_client { |config| config.redis = connection }
Sidekiq.configure_server { |config| config.redis = connection }
Sidekiq.logger.level = Logger::ERROR

class Collect
  include Sidekiq::Worker

  SEEN = []
  LOCK = Mutex.new

  def perform(task)
    LOCK.synchronize do
      next if (SEEN << task).size < Integer(ENV.fetch('TOTAL'))

      File.write('out', "#{SEEN.join("\n")}\n")
      exit!(0)
    end
  end
end

unless Sidekiq.server?
  $stdin.each_line(chomp: true).each_slice(1000) do |tasks|
    Sidekiq::Client.push_bulk('class' => Collect, 'args' => tasks.map { |task| [task] })
  end
end
