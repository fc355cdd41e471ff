SELECT 1 FROM thread_lives WHERE {lives:Bool} AND {threads:Bool} LIMIT 1
