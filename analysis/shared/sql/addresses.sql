-- Of all hosts, selected or not.
SELECT DISTINCT host, address FROM rds_addresses
WHERE time >= {from_time:String} AND time < {until_time:String}
UNION DISTINCT SELECT DISTINCT host, local AS address FROM rds_windows WHERE {in_range:Bool}
