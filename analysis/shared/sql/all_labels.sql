-- Every host that ever reported, with its labels.
SELECT host, {named_hosts:Bool} AS named,
    groupUniqArrayArray(arrayMap((n, v) -> concat(n, '=', v), `labels.name`, `labels.value`)) AS pairs
FROM health GROUP BY host ORDER BY host
