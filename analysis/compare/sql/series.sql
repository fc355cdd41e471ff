-- One measure, step by step, as a part of a whole.
SELECT host, {named:String} AS named, intDiv(toUnixTimestamp64Nano(time), {step:Int64}) * {step:Int64} AS step,
    sum({part:UInt64}) AS part, sum({whole:UInt64}) AS whole
FROM {table:Identifier} WHERE {windows:Bool} AND {measured:Bool}
GROUP BY host, named, step ORDER BY step
