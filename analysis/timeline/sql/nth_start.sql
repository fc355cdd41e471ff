SELECT start FROM {starts:Identifier} ORDER BY start LIMIT 1 OFFSET {n:UInt64}
