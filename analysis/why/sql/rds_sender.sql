-- The id of a thread that sent. If it slept through the span, it has a row from before.
SELECT thread FROM (
    SELECT thread, time FROM thread_windows WHERE {lately:Bool} AND run = {its_run:UInt64} AND tid = {its_tid:UInt32})
ORDER BY time DESC LIMIT 1
