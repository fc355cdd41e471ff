-- The rows of another file, for numpy.
SELECT tuple({keys:String}) AS shared, count() AS row_count,
    arrayStringConcat(groupArray(concat({line:String}))) AS packed
FROM {rows:Identifier} GROUP BY {keys:String}
