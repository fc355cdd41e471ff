-- The pod or container that a cgroup belongs to, to be joined on `host` and `cgroup`. One row for each.
SELECT
    host,  -- the host's name
    cgroup,  -- the path, as its threads have it
    min(time) AS first_seen,  -- the first window that named it, in UTC
    argMax(namespace, time) AS namespace,  -- its pod's namespace; empty outside Kubernetes
    argMax(pod, time) AS pod,  -- its pod's name; empty outside Kubernetes
    argMax(container, time) AS container  -- its container's latest name; empty for a pod's sandbox
FROM container_names
GROUP BY host, cgroup
