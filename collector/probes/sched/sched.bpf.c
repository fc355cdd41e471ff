/* Context switches, wake-ups, migrations, and each thread's identity. */

/* Keeps the names of cgroups that are gone by the time the collector asks. */
struct cgroup_key {
	u32 hierarchy, id;
};
struct cgroup_name {
	char path[CGROUP_PATH_BYTES];
};
BPF_TABLE("lru_hash", struct cgroup_key, struct cgroup_name, cgroup_names, 1024);

int on_switch(u64 *ctx)
{
	struct here here;
	void *prev = ARGUMENT(1), *next = ARGUMENT(2);

	if (!find_here(&here))
		return 0;
	struct cpu_state *state = here.state;
	if (state->task == (u64)prev)
		confirm_running(&here, prev);
	check_throttles(&here);

	/* The task's own state, not the argument: a pending signal cancels a sleep after that was read. */
	u32 raw_state = (u8)ctx[0] ? 0 : raw_state_of(prev);
#if ARGS_sched_switch > 3
	if (raw_state & KERNEL_WAKING)
		raw_state = ctx[3];
#endif
	u8 task_state = classify(raw_state);
	u32 tid = tid_of(prev);
	struct event event = { .other = tid_of(next), .prio = prio_of(prev), .other_prio = prio_of(next) };
	if (tid) {
		event.arg = syscall_of(prev);
		if (task_state == STATE_R)
			event.group = note_throttle(&here, prev, here.cpu);
#ifdef PROBE_WAITS
		else if (event.arg == CALL_futex)
			event.group = futex_key(prev);
		else if (event.arg == SYSCALL_NONE)
			event.group = io_worker_key(prev);
#endif
#ifdef COPIES_USER_STACKS
		if (event.arg == CALL_futex && event.group == SLEEP_KEY_MUTEX)
			end_quiet(SIGN_LOCK);
#endif
#ifdef PROBE_STACKS
		event.ref = take_stack(ctx, &here, prev, task_state, event.arg);
#ifdef STACKS_WITH_USER
		event.ref = copy_at_switch(prev, event.ref);
#endif
#endif
	}
	emit_irqs_off(&here, EVENT_SWITCH, task_state, tid, &event);
	state->task = (u64)next;
	state->tid = event.other;
	state->inside[LAYER_SOFTIRQ] = 0; /* PREEMPT_RT can switch inside one */
	return 0;
}

/* The interrupt that is being handled here, or else the task. */
INLINE void note_waker(struct here *here, struct event *event)
{
#ifdef PROBE_IRQ /* without it, an interrupt's wake-up would be put down to the task that it hit */
	u32 *inside = here->state->inside;

	event->ref = inside[LAYER_DEVICE] ?: inside[LAYER_VECTOR] ?: inside[LAYER_SOFTIRQ];
	if (!event->ref)
		event->other = tid_of(bpf_get_current_task_btf());
#ifdef PROBE_WAITS
	note_sender(event);
#endif
#endif
}

/* sched_wakeup may run later, on the target CPU. The collector then takes the waker from this. */
INLINE int report_waking(u32 tid)
{
	struct here here;
	struct event event = {};

	if (!find_here(&here))
		return 0;
	note_waker(&here, &event);
	emit_irqs_off(&here, EVENT_WAKING, 0, tid, &event);
	return 0;
}

int on_call_queued(u64 *ctx)
{
	u64 call = 0;
	u32 tid = 0;

	if ((FIELD(u32, ARGUMENT(3), CALL_FLAGS) & CALL_TYPE) != CALL_WAKES_TASK)
		return 0;
	bpf_probe_read_kernel(&call, sizeof(call), &ctx[3]); /* as a number, to step back from */
	bpf_probe_read_kernel(&tid, sizeof(tid), (void *)(call - TASK_WAKE_CALL + TASK_TID));
	return report_waking(tid);
}

int on_waking(u64 *ctx)
{
	u32 tid = tid_of(ARGUMENT(0));

	/* A task that wakes itself never slept. Only then can interrupts be on. */
	return tid == tid_of(bpf_get_current_task_btf()) ? 0 : report_waking(tid);
}

INLINE int report_wakeup(struct here *here, void *task, u8 flags, struct event *event)
{
	event->arg = cpu_of(task);
	event->prio = prio_of(task);
	event->group = note_throttle(here, task, event->arg);
	emit_irqs_off(here, EVENT_WAKEUP, flags, tid_of(task), event);
	return 0;
}

int on_wakeup(u64 *ctx)
{
	struct here here;
	struct event event = {};

	if (!find_here(&here))
		return 0;
	/* Woken before it has left the CPU, it never slept and will not wait. */
	if (FIELD(u8, ARGUMENT(0), TASK_ON_CPU))
		return 0;
	note_waker(&here, &event);
	report_wakeup(&here, ARGUMENT(0), 0, &event);
#ifdef PROBE_WAITS
	note_wakeup(ARGUMENT(0));
#endif
	return 0;
}

int on_wakeup_new(u64 *ctx)
{
	struct here here;
	struct event event = { .other = bpf_get_current_pid_tgid() };

	return find_here(&here) ? report_wakeup(&here, ARGUMENT(0), FLAG_NEW, &event) : 0;
}

int on_migrate(u64 *ctx)
{
	struct here here;
	struct event event = { .arg = ctx[1] };

	/* The tracepoint also fires for a move to the same CPU, which the kernel does not count. */
	if (cpu_of(ARGUMENT(0)) != event.arg && find_here(&here))
		emit_irqs_off(&here, EVENT_MIGRATE, 0, tid_of(ARGUMENT(0)), &event);
	return 0;
}

int on_fork(u64 *ctx)
{
	struct here here;
	struct event identity = {}, name = {};
	void *task = ARGUMENT(0);

	if (!find_here(&here) || !tid_of(task))
		return 0;
	read_identity(task, &identity);
	emit(&here, EVENT_IDENTITY, FLAG_NEW | (is_kernel_thread(task) ? FLAG_KERNEL : 0), tid_of(task), &identity);
	read_comm(task, &name);
	emit(&here, EVENT_NAME, 0, tid_of(task), &name);
#ifdef COPIES_USER_STACKS
	if (!is_kernel_thread(task))
		end_quiet(SIGN_START);
#endif
	struct event family = { .other = family_of(task) };
	if (family.other)
		emit(&here, EVENT_FAMILY, 0, tid_of(task), &family);
	return 0;
}

int on_rename(u64 *ctx)
{
	struct here here;
	struct event name = {};

	if (!find_here(&here))
		return 0;
	confirm_running(&here, bpf_get_current_task_btf()); /* an exec may just have changed its tid */
	bpf_probe_read_kernel_str(name.wide, sizeof(name.wide), ARGUMENT(1));
	emit(&here, EVENT_NAME, family_of(ARGUMENT(0)) ? 0 : FLAG_NO_FAMILY, tid_of(ARGUMENT(0)), &name);
	return 0;
}

int on_cgroup_attach(u64 *ctx)
{
	struct here here;
	struct event identity = {};
	void *task = ARGUMENT(2);

	if (!find_here(&here))
		return 0;
	read_identity(task, &identity);
	u8 flags = ((u8)ctx[3] ? FLAG_WHOLE_PROCESS : 0) | (is_kernel_thread(task) ? FLAG_KERNEL : 0);
	emit(&here, EVENT_IDENTITY, flags, tid_of(task), &identity);
	return 0;
}

int on_cgroup_mkdir(u64 *ctx)
{
	void *cgroup = ARGUMENT(0);
	struct cgroup_name name = {};
	struct cgroup_key key = {
		.hierarchy = FIELD(u32, FIELD(void *, cgroup, CGROUP_ROOT), ROOT_HIERARCHY),
		.id = cgroup_id(cgroup),
	};

	bpf_probe_read_kernel_str(name.path, sizeof(name.path), ARGUMENT(1));
	cgroup_names.update(&key, &name); /* a full LRU map evicts; the cgroup tree is the fallback */
	return 0;
}

/* A thread's identity and present state. */
INLINE int list_thread(u64 *ctx, bool even_if_asleep)
{
	void *output = FIELD(void *, ARGUMENT(0), ITERATOR_OUTPUT), *task = ARGUMENT(1);
	struct event events[3] = {};

	if (!task)
		return 0;
	if (!even_if_asleep && !FIELD(u8, task, TASK_ON_CPU)) {
		u8 state = state_off_cpu(task, raw_state_of(task));
		if (state != STATE_R && state != STATE_D)
			return 0;
	}
	events[0].time = events[1].time = events[2].time = bpf_ktime_get_ns();
	u32 raw_state = raw_state_of(task), tid = tid_of(task), cpu = cpu_of(task);
	if (raw_state & (KERNEL_NEW | KERNEL_DEAD) || FIELD(int, task, TASK_EXIT_STATE))
		return 0;

	events[0].header = event_header(cpu, EVENT_IDENTITY, is_kernel_thread(task) ? FLAG_KERNEL : 0, tid);
	read_identity(task, &events[0]);
	events[1].header = event_header(cpu, EVENT_NAME, 0, tid);
	read_comm(task, &events[1]);
	if (FIELD(u8, task, TASK_ON_CPU)) {
		events[2].header = event_header(cpu, EVENT_RUNNING, FLAG_IF_UNKNOWN, 0);
		events[2].other = tid;
		events[2].other_prio = prio_of(task);
	} else {
		events[2].header = event_header(cpu, EVENT_FOUND, state_off_cpu(task, raw_state), tid);
		events[2].other = switches_of(task);
		events[2].arg = syscall_of(task);
		events[2].prio = prio_of(task);
	}
	bpf_seq_write(output, events, sizeof(events));
	struct event family = { events[0].time, event_header(cpu, EVENT_FAMILY, 0, tid), .other = family_of(task) };
	if (family.other)
		bpf_seq_write(output, &family, sizeof(family));
	return 0;
}

int census(u64 *ctx) { return list_thread(ctx, true); }
int check(u64 *ctx) { return list_thread(ctx, false); }
