-- A server's answers in the windows around a span.
SELECT sum(count) AS answers, sum(total_ns) AS ns, max(longest_ns) AS longest FROM request_windows
WHERE host = {server:String} AND role = 'server' AND endpoint = {endpoint:String} AND time >= {from_time:String}
    AND time < {to_time:String} AND toUnixTimestamp64Nano(time) + toInt64(window_ns) > {begins:Int64}
