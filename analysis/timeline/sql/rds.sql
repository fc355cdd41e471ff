SELECT host, run, toUnixTimestamp64Nano(time) AS start, clock_offset_ns AS offset, window_ns AS duration_ns,
    send_msg AS messages, bytes, send_errors AS errors,
    concat(local, ' > ', peer, ' tos ', toString(tos), ' ', transport) AS connection
FROM rds_windows WHERE {windows:Bool}
