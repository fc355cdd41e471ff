-- The rows with these keys, each with its cause.
WITH {programs:Array(String)} AS programs, {sort:String} AS sort
SELECT *, toUnixTimestamp64Nano(time) + began_offset_ns AS begins, {cause:Tuple(String, String, String)} AS its_cause
FROM stall_windows
WHERE (host, time) IN {windows_of:Array(Tuple(String, DateTime64(9, 'UTC')))}
    AND (host, run, stall) IN {stalls_of:Array(Tuple(String, UInt64, UInt64))}
ORDER BY time
