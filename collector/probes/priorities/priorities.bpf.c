/* Priority inheritance. The tracepoint fires only when a priority changes, and just before it does. */

int on_pi_setprio(u64 *ctx)
{
	struct here here;
	void *task = ARGUMENT(0), *waiter = ARGUMENT(1);
	struct event event = { .prio = prio_of(task), .other_prio = FIELD(int, task, TASK_OWN_PRIO) };
	u8 flags = 0;

	if (!find_here(&here))
		return 0;
	/* The waiter may be null. Some verifiers demand the test and others drop it, so the reads may fail. */
	int offered = 0;
	u32 lender = 0;
	if (waiter && !bpf_probe_read_kernel(&offered, sizeof(offered), (char *)waiter + TASK_PRIO) &&
	    !bpf_probe_read_kernel(&lender, sizeof(lender), (char *)waiter + TASK_TID) &&
	    offered < event.other_prio) {
		event.other = lender;
		event.other_prio = offered;
		flags = PRIORITY_LENT;
	}
	emit(&here, EVENT_PRIORITY, flags, tid_of(task), &event);
	return 0;
}
