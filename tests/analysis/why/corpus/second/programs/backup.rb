# backup.rb FOLDER LISTING: reads an archive of the listed files from tar, and only then tar's errors.
require "open3"

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

started = now
Open3.popen3("tar", "-c", "-f", "-", "-C", ARGV[0], "-T", ARGV[1]) do |input, archive, errors|
  input.close
  archive.read
  errors.read
end
puts now - started
