SELECT max(toUnixTimestamp64Nano(time) + toInt64(duration_ns)) AS last FROM cpu_spans WHERE {named_hosts:Bool}
