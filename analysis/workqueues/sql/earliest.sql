SELECT * FROM {events:Identifier} ORDER BY ns, step LIMIT {top:UInt64}
