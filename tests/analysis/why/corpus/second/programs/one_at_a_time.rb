# Serves one connection at a time, with a short backlog. It echoes lines; `nap SECONDS` is a slow request.
require "socket"

server = TCPServer.new("127.0.0.1", 0)
server.listen(2)
$stdout.sync = true
puts server.addr[1]
loop do
  client = server.accept
  client.each_line do |line|
    sleep Float(line.split.last) if line.start_with?("nap")
    client.write(line)
  end
rescue SystemCallError
  next
ensure
  client&.close
end
