-- The selected hosts that reported before the range but not in it.
SELECT host, least(toUnixTimestamp64Nano(max(last)), {start:Int64}) AS seen
FROM runs WHERE {named_hosts:Bool} AND host NOT IN {present:Array(String)} AND first < {start_time:String}
GROUP BY host HAVING seen >= {seen_since:Int64}
