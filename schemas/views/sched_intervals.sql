-- A stretch of one thread's life in one state. Long ones come in pieces.
-- This is detail, so it exists only where detail was shipped.
SELECT
    host,  -- the host's name
    time,  -- when the piece starts, in UTC
    duration_ns,  -- the length of this piece; never 0
    run,  -- the collector run; thread ids are unique within one host and run
    thread,  -- the thread's id within its run; it survives rename and exec and is never reused
    nullIf(pid, 0) AS pid,  -- the thread's process in the host's initial namespace; null if not recorded
    tid,  -- the thread's tid in the host's initial namespace
    comm,  -- the thread's latest name
    cgroup,  -- the thread's latest cgroup path; empty if not recorded
    state,  -- run (interrupts included), wait, blocked, sleep or unknown
    cpu,  -- where it ran, was queued or fell asleep; null if not known
    began,  -- what began it: switch, preempt, wakeup, migrate or fork; none if it continues a piece
    ended,  -- what ended it: switch, preempt, wakeup, migrate or exit; none if it goes on
    earlier_ns,  -- how long the thread had been in this state before this piece
    irq_ns,  -- the part of a run spent in interrupts; null if not measured
    throttled_ns,  -- the part of a wait spent throttled by its cgroup's quota
    prio,  -- the kernel's priority: below 100 real-time, 120 nice 0; null if not recorded
    task_state,  -- the kernel's letter for a sleep: S, D, I, T, t or P
    syscall,  -- the system call in which it left the CPU; empty if in none, ? if not recorded
    waker_kind,  -- for a wait begun by a wake-up or fork: task, irq or softirq; otherwise none
    nullIf(waker_thread, 0) AS waker_thread,  -- the waking thread's id; null unless a thread woke it
    waker_name  -- the waking thread's or interrupt's name
FROM thread_intervals
