-- The cgroups that --namespace, --pod and --container select.
SELECT DISTINCT cityHash64(cgroup) AS id FROM container_names
WHERE {named_hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String}
    AND (empty({namespaces:String}) OR (namespace != '' AND match(namespace, {namespaces:String})))
    AND (empty({pods:String})
        OR (pod != '' AND (match(pod, {pods:String}) OR match(concat(namespace, '/', pod), {pods:String}))))
    AND (empty({containers:String}) OR (container != '' AND match(container, {containers:String})))
ORDER BY id LIMIT {most:UInt64}
