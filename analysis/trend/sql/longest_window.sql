SELECT max(window_ns) AS ns FROM health WHERE {health:Bool}
