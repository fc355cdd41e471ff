SELECT host, argMax(kernel, time) AS release FROM health WHERE {health:Bool} GROUP BY host
