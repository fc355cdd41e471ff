-- What the selected hosts have stored in a range: about how many rows, and which hours are expired or dirty.
WITH toUnixTimestamp64Nano(time) AS opens, opens + 3600000000000 AS closes
SELECT sum(rows / 3.6e12 * (least(closes, {asked_until:Int64}) - greatest(opens, {asked_since:Int64}))) AS size,
    min(opens) AS first, max(closes) AS last, minOrNullIf(opens, dirty) AS first_dirty,
    maxIf(closes, expires_from < (SELECT {horizon:Identifier} FROM horizons)) AS expired_until,
    max(rolled_writes) > 0 AS any_rolled
FROM periods
WHERE minutes = 60 AND {named_hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String}
