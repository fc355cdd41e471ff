# journal.rb PATH SECONDS: appends and syncs an entry every 20 ms.
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

deadline = now + Float(ARGV[1])
longest = 0
File.open(ARGV[0], "a") do |journal|
  while (started = now) < deadline
    journal.puts("paid" * 32)
    journal.fsync
    longest = [longest, now - started].max
    sleep 0.02
  end
end
puts longest
