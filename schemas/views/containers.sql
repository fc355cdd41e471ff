-- The pod or container that a cgroup belongs to, to be joined on `host` and `cgroup`. One row for each.
SELECT
    host,  -- the host's name
    max(named.time) AS time,  -- when it was last named, in UTC; that is repeated every six hours
    cgroup,  -- the path, as its threads have it
    argMax(namespace, named.time) AS namespace,  -- its pod's namespace; empty outside Kubernetes
    argMax(pod, named.time) AS pod,  -- its pod's name; empty outside Kubernetes
    argMax(container, named.time) AS container  -- its container's latest name; empty for a pod's sandbox
FROM container_names AS named
GROUP BY host, cgroup
