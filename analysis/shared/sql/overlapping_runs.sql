-- Hosts with times that were recorded twice: `hidden` if only the earlier run counts, `shown` if both do.
SELECT host, max(hidden_until > first AND least(last, hidden_until) > {start_time:String}) AS hidden,
    max(least(last, covered) > addSeconds(hidden_until, 1) AND least(last, covered) > {start_time:String})
        AS shown
FROM (
    SELECT host, first, last, hidden_until,
        max(last) OVER (PARTITION BY host
            ORDER BY first, run ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered
    FROM clocks WHERE host IN {present:Array(String)})
WHERE first < {end_time:String}
GROUP BY host HAVING hidden OR shown ORDER BY host
