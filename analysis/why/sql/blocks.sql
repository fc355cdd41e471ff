-- The selected threads' blocks by call and reason, each with its largest stack.
SELECT syscall, reason, sum(held) AS ns, argMax(frames, held) AS largest
FROM (
    SELECT syscall, reason, frames, sum(blocked_ns) AS held FROM stack_windows
    WHERE {victim_windows:Bool} AND blocked_ns > 0 AND stack != 0 GROUP BY syscall, reason, frames)
GROUP BY syscall, reason ORDER BY ns DESC
