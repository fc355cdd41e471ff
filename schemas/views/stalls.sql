-- One stall of at least the collector's --stall-threshold: a long wait, or short ones that add up.
-- It is as its own host resolved it. `why` also goes on to the other hosts that it leads to.
SELECT
    host,  -- the host's name
    addNanoseconds(s.time, began_offset_ns) AS time,  -- when it began, in UTC
    span_ns AS duration_ns,  -- its length; so far, if it is ongoing
    lost_ns,  -- the part of that in which the thread or its request waited
    waits,  -- how many waits or requests that was
    ongoing,  -- whether it still went on when it was last seen
    run,  -- the collector run; thread ids are unique within one host and run
    thread,  -- the thread's id within its run; it survives rename and exec and is never reused
    nullIf(pid, 0) AS pid,  -- the thread's process in the host's initial namespace; null if not recorded
    tid,  -- the thread's tid in the host's initial namespace
    comm,  -- the thread's latest name
    cgroup,  -- the thread's latest cgroup path; empty if not recorded
    if(stalled, 'stalled', 'unclear') AS status,  -- unclear if a request was far too slow, with nobody to blame
    nullIf(s.evidence, '') AS evidence,  -- call, request, rhythm or stack; null for a wait for a CPU
    nullIf(s.resource_kind, '') AS resource_kind,  -- what sort of thing it waited on; null for a CPU
    nullIf(s.resource, '') AS resource,  -- its path, addresses or name; null if not known, or with --redact
    nullIf(s.role, '') AS role,  -- client or server, if it is of a request
    nullIf(s.usual_ns, 0) AS usual_ns,  -- the usual length of such a request; null if not known
    nullIf(s.kind, '') AS kind,  -- the culprit's kind, as in `why`
    nullIf(s.name, '') AS name,  -- the culprit's name
    nullIf(s.relation, '') AS relation,  -- what the culprit is to the thread
    if(s.kind IN ('', 'remote'), NULL, host) AS culprit_host,  -- the culprit's host; null if it is another
    nullIf(s.culprit_pid, 0) AS culprit_pid,  -- the culprit's process, if it is one
    nullIf(s.culprit_tid, 0) AS culprit_tid,  -- the culprit's thread, if that is known
    `steps.comm` AS chain,  -- the names of the thread, and then of each that the one before waited for
    `steps.doing` AS doing,  -- what each of those was doing
    arrayFilter(f -> f != '', splitByChar(';', `steps.user_frames`[1])) AS user_frames,  -- its functions, innermost first; empty if not known
    arrayFilter(f -> f != '', splitByChar(';', arrayLast((f, t) -> t = s.culprit_tid AND f != '', `steps.user_frames`, `steps.tid`))) AS culprit_frames,  -- the culprit's, while it held things up
    nice  -- the thread's nice value, if it is over 0 and known; else 0
FROM (SELECT * FROM stall_windows ORDER BY time - toIntervalNanosecond(clock_offset_ns) DESC
      LIMIT 1 BY host, run, stall) AS s
WHERE stalled OR s.evidence != ''
