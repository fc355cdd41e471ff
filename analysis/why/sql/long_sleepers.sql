-- The selected threads that had a long sleep, by the call that they slept in most; or that slept through a
-- window, by the call that they were last in. A sleep that has yet to end is in no histogram.
SELECT host, run, thread, syscall, ns FROM (
    SELECT host, run, thread, toString(call) AS syscall, sum(slept) AS ns FROM (
        WITH arrayMap(b -> (5 + b % 4) * exp2(intDiv(b, 4)) / 4, `off_cpu.bucket`) AS tops
        SELECT host, run, thread, `sleeps.syscall`[indexOf(`sleeps.sleep_ns`, slept)] AS call,
            arrayMax(`sleeps.sleep_ns`) AS slept
        FROM thread_windows
        WHERE {victim_windows:Bool} AND 2 * slept >= least({long:UInt64}, window_ns)
            AND (arrayMax(tops) > 1.25 * {long:UInt64}
                OR slept - arraySum((top, n) -> top * n, tops, `off_cpu.count`) >= {long:UInt64}))
    GROUP BY host, run, thread, call
    UNION ALL
    SELECT host, run, thread, toString(argMax(syscall, time)), 0 FROM thread_lives
    WHERE {lives:Bool} AND {candidate:Bool} AND exited_after_ns IS NULL GROUP BY host, run, thread)
ORDER BY ns DESC, host, run, thread, syscall
