# Prints the seconds that each kind of wait took, on the monotonic and on the wall clock.
require "timeout"

def measure
  monotonic, wall = Process.clock_gettime(Process::CLOCK_MONOTONIC), Time.now
  yield
  puts "#{Process.clock_gettime(Process::CLOCK_MONOTONIC) - monotonic} #{Time.now - wall}"
end

reader, _writer = IO.pipe
measure { sleep 60 }
measure { IO.select([reader], nil, nil, 60) }
measure { Timeout.timeout(60) { reader.read } rescue nil }
