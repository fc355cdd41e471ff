SELECT DISTINCT host FROM work_spans WHERE {hosts:Bool} AND {begins_inside:Bool}
UNION ALL SELECT DISTINCT host FROM thread_intervals WHERE {hosts:Bool} AND {begins_inside:Bool}
