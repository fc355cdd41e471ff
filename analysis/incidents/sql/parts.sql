-- What is made of a row of stall_windows.

-- name: waiter
-- The last step that waited. A further one says who held it up.
length(`steps.doing`) - (`steps.doing`[-1] = 'causing')
-- name: programs
arrayMap((process, comm) -> if(process = '', comm, process), `steps.process`, `steps.comm`)
-- name: sort
-- It goes by the chain's end, so that a client's record and its server's agree.
multiIf(`steps.doing`[{waiter:Int64}] IN ('remote', 'stopped', 'throttled'), toString(`steps.doing`[{waiter:Int64}]),
    `steps.doing`[-1] = 'deadlocked', 'deadlock',
    `steps.doing`[-1] IN ('causing', 'computing'), 'busy',
    `steps.doing`[-1] IN ('locking', 'waiting', 'writing', 'reading', 'connecting', 'requesting'), 'unknown',
    kind IN ('task', ''), 'holding',
    kind = 'blocked' AND `steps.resource_kind`[-1] = 'disk', 'disk',
    kind IN ('irq', 'softirq', 'memory', 'blocked'), toString(kind),
    'unknown')
-- name: cause
-- Its sort, name and cgroup. The query must define `sort` and `programs`.
multiIf(sort IN ('busy', 'unknown'), (sort, programs[-1], toString(`steps.cgroup`[-1])),
    sort = 'holding', (sort, arrayStringConcat(arrayCompact([programs[-1], toString(`steps.comm`[-1])]), ' '),
        toString(`steps.cgroup`[-1])),
    sort = 'stopped', (sort, programs[{waiter:Int64}], toString(`steps.cgroup`[{waiter:Int64}])),
    sort = 'deadlock', arrayMin(arraySlice(arrayMap((program, its) -> (sort, program, toString(its)),
        programs, `steps.cgroup`), indexOf(`steps.tid`, `steps.tid`[-1]))),
    sort = 'throttled', (sort, '', toString(`steps.cgroup`[-1])),
    sort = 'disk', (sort, splitByChar(' ', toString(`steps.resource`[-1]))[1], ''),
    (sort, toString(name), ''))
-- name: victim_service
-- A cgroup, and unless that is a systemd service the name of the process.
(toString(cgroup), if(match(cgroup, '/[^/]+[.]service$') AND NOT match(cgroup, '/run-[^/]+$'), '', programs[1]))
-- name: background
-- Work that no request waits for, and that is niced, is under its own quota, or competes with its like.
role = '' AND (nice > 0 OR (relation = 'quota' AND name = cgroup)
    OR (evidence = '' AND (relation = 'own' OR (name = comm AND culprit_cgroup = cgroup))))
-- name: excess
-- Over what its requests would usually have taken.
greatest(toInt64(lost_ns) - toInt64(usual_ns * waits), toInt64(intDiv(lost_ns, 4)))
