SELECT host, argMax(kernel, time) AS last_kernel, argMax(cpus, time) AS last_cpus,
    argMax(machine, time) AS last_machine,
    argMax(`labels.value`[indexOf(`labels.name`, {group_by:String})], time) AS label,
    sum(events) AS accounted, count() AS windows
FROM health WHERE {health:Bool} GROUP BY host ORDER BY host
