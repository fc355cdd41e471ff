-- The threads that pass the filters in only some of their windows.
SELECT (host, run, thread) AS id FROM thread_windows WHERE {windows:Bool}
GROUP BY host, run, thread HAVING min({threads:Bool}) != max({threads:Bool}) LIMIT {most:UInt64}
