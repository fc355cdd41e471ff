SELECT host, argMax(kernel, time) AS last_kernel, argMax(cpus, time) AS last_cpus,
    argMax(machine, time) AS last_machine,
    argMax(`labels.value`[indexOf(`labels.name`, {group_by:String})], time) AS label,
    sum(events) AS accounted, sum({window_count:UInt64}) AS windows
FROM health WHERE {health:Bool} GROUP BY host ORDER BY host
