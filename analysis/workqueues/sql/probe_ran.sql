SELECT 1 FROM health WHERE {health:Bool}
    AND arrayExists((n, s) -> n = 'workqueues' AND s = 'active', `probes.name`, `probes.state`) LIMIT 1
