-- One kernel work item, from its queueing to its end.
-- This is detail, so it exists only where detail was shipped, and only once the item has ended.
SELECT
    host,  -- the host's name
    time,  -- when it started, in UTC; if it never did, when it was last known to be pending
    duration_ns,  -- from its start to its end; null if it was not seen to start
    run,  -- the collector run; thread and item ids are unique within one host and run
    item,  -- this queueing's id within its run
    workqueue,  -- the queue's name; empty if not known
    function,  -- the kernel function that does the work; empty if not known
    pool,  -- the worker pool: cpu3, cpu3H (high priority), u8 (unbound) or bh3; empty if not known
    high_priority,  -- whether its pool's workers run at a negative nice value
    outcome,  -- finished, cancelled, or lost if events were lost before it ended
    wait_ns,  -- from queueing to `time`; null if the queueing was not seen
    held_ns,  -- the part of that held back by max_active; null if not known
    if(duration_ns IS NULL, NULL, s.on_cpu_ns) AS on_cpu_ns,  -- the part of the run on a CPU
    if(duration_ns IS NULL, NULL, s.blocked_ns) AS blocked_ns,  -- the part of it asleep or blocked
    if(duration_ns IS NULL, NULL, s.preempted_ns) AS preempted_ns,  -- the part of it waiting for a CPU
    nullIf(s.thread, 0) AS thread,  -- its worker's id; null if it never started or ran in a softirq
    nullIf(s.tid, 0) AS tid,  -- its worker's tid
    comm,  -- its worker's name
    cpu,  -- where it started; null if it did not
    rescuer,  -- whether the queue's rescuer ran it
    origin,  -- what queued it: task, timer, irq, softirq or unknown
    nullIf(s.queuer_tid, 0) AS queuer_tid,  -- the thread that queued it; null unless a task did
    queuer_comm  -- that thread's name
FROM work_spans AS s
