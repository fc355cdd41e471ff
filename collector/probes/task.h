/* Reading a task. Every difference between kernels that touches the scheduler probes lives here. */

#define KERNEL_UNINTERRUPTIBLE 0x2
#define KERNEL_STOPPED 0x4
#define KERNEL_TRACED 0x8
#define KERNEL_PARKED 0x40
#define KERNEL_DEAD 0x80
#define KERNEL_WAKING 0x200
#define KERNEL_NOLOAD 0x400
#define KERNEL_NEW 0x800
#define KERNEL_RTLOCK_WAIT 0x1000
#define PF_IO_WORKER 0x10
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000
#define CALL_TYPE 0xF0
#define CALL_WAKES_TASK 0x30 /* CSD_TYPE_TTWU */
#define FIRST_FAIR_PRIO 100
#define MOST_FORKS 4 /* between a worker and the process that ran its program */

INLINE u32 tid_of(void *task) { return FIELD(u32, task, TASK_TID); }
INLINE u32 pid_of(void *task) { return FIELD(u32, task, TASK_PID); }
INLINE u32 cpu_of(void *task) { return FIELD(u32, task, TASK_CPU); }
INLINE s16 prio_of(void *task) { return FIELD(int, task, TASK_PRIO); }
INLINE u32 raw_state_of(void *task) { return FIELD(u32, task, TASK_STATE); }

INLINE bool is_kernel_thread(void *task)
{
	return FIELD(u32, task, TASK_FLAGS) & PF_KTHREAD;
}

INLINE u8 classify(u32 state)
{
	if (!state)
		return STATE_R;
	if (state & KERNEL_DEAD)
		return STATE_X;
	if (state & KERNEL_NOLOAD)
		return STATE_I;
	if (state & (KERNEL_UNINTERRUPTIBLE | KERNEL_RTLOCK_WAIT))
		return STATE_D;
	if (state & KERNEL_TRACED)
		return STATE_TRACED;
	if (state & KERNEL_STOPPED)
		return STATE_T;
	return state & KERNEL_PARKED ? STATE_P : STATE_S;
}

/* The state that its last event gave a task that is off the CPU. */
INLINE u8 state_off_cpu(void *task, u32 raw_state)
{
	/* It can be preempted after setting a sleep state. Since 6.12, a sleeper can also stay queued. */
	bool queued = FIELD(u8, task, TASK_ON_RQ);
#ifdef TASK_DELAYED
	queued = queued && !FIELD(u8, task, TASK_DELAYED);
#endif
#ifdef TASK_BLOCKED /* under proxy execution, so does a mutex's waiter */
	queued = queued && !FIELD(u8, task, TASK_BLOCKED);
#endif
	if (queued)
		return STATE_R;
	/* While it is being woken, what it slept in is overwritten. A block must not seem to be over. */
	return raw_state & KERNEL_WAKING ? STATE_D : classify(raw_state);
}

INLINE u32 switches_of(void *task)
{
	return FIELD(u64, task, TASK_VOLUNTARY_SWITCHES) + FIELD(u64, task, TASK_INVOLUNTARY_SWITCHES);
}

#ifdef HAS_TASK_PT_REGS
INLINE bool is_32_bit(void *registers)
{
#ifdef MACHINE_x86_64
	return FIELD(u16, registers, REGS_MODE) == 0x23; /* its code segment */
#else
	return FIELD(u64, registers, REGS_MODE) & 0x10; /* AArch32 */
#endif
}
#endif

/* From the registers saved on entry to the kernel, so no system call needs a probe. */
INLINE u16 syscall_of(void *task)
{
	if (FIELD(u32, task, TASK_FLAGS) & (PF_KTHREAD | PF_IO_WORKER))
		return SYSCALL_NONE;
#ifdef HAS_TASK_PT_REGS
	void *registers = (void *)bpf_task_pt_regs(task);
	int number = FIELD(int, registers, REGS_SYSCALL);

	if (number < 0)
		return SYSCALL_NONE;
	if (!is_32_bit(registers) && number < SYSCALL_UNKNOWN)
		return number;
#endif
	return SYSCALL_UNKNOWN;
}

/* The cgroup that systemd and container runtimes name a task by, and its cpu controller's on cgroup v1. */
INLINE u32 cgroup_id(void *cgroup)
{
	return FIELD(u32, FIELD(void *, cgroup, CGROUP_NODE), NODE_ID);
}

INLINE u32 controller_cgroup_id(void *set, u32 controller)
{
	u64 state = 0, cgroup = 0, node = 0;
	u32 id = 0;

	/* Older verifiers do not follow an array of pointers. */
	bpf_probe_read_kernel(&state, 8, (char *)set + SET_CONTROLLERS + 8 * controller);
	bpf_probe_read_kernel(&cgroup, 8, (char *)state + CONTROLLER_CGROUP);
	bpf_probe_read_kernel(&node, 8, (char *)cgroup + CGROUP_NODE);
	bpf_probe_read_kernel(&id, 4, (char *)node + NODE_ID);
	return id;
}

INLINE void read_identity(void *task, struct event *event)
{
	void *set = FIELD(void *, task, TASK_CGROUPS);

	event->words[0] = pid_of(task);
	event->words[1] = FIELD(u64, task, TASK_START) >> 10 | 1;
#ifdef NAMING_CONTROLLER
	event->words[2] = controller_cgroup_id(set, NAMING_CONTROLLER);
#else
	event->words[2] = cgroup_id(FIELD(void *, set, SET_UNIFIED));
#endif
#ifdef CPU_CONTROLLER
	event->words[3] = controller_cgroup_id(set, CPU_CONTROLLER);
#endif
}

/* For a process that was forked and has run no other program: the pid of the ancestor that ran this one. */
INLINE u32 family_of(void *task)
{
	void *process = FIELD(void *, task, TASK_LEADER);

	for (int forks = 0; forks <= MOST_FORKS; forks++) {
		if ((FIELD(u32, process, TASK_FLAGS) & (PF_FORKNOEXEC | PF_KTHREAD)) != PF_FORKNOEXEC)
			return forks && pid_of(process) != 1 ? pid_of(process) : 0; /* 1 adopts orphans */
		process = FIELD(void *, FIELD(void *, process, TASK_PARENT), TASK_LEADER);
	}
	return 0;
}

INLINE void read_comm(void *task, struct event *event)
{
	bpf_probe_read_kernel_str(event->wide, sizeof(event->wide), (char *)task + TASK_COMM);
}

/* Reports who runs here if that is not who was last reported: at the start, and after a missed switch. */
INLINE void confirm_running(struct here *here, void *task)
{
	struct cpu_state *state = here->state;
	u32 tid = tid_of(task);

	if (state->tid == tid && state->task == (u64)task)
		return;
	struct event event = {};
	if (state->task != (u64)task) {
		event.other = tid;
		event.other_prio = prio_of(task);
		emit(here, EVENT_RUNNING, 0, 0, &event);
	} else {
		/* An exec swapped the tids of a thread and its leader. Either of them may notice first. */
		u32 leader = pid_of(task);
		event.other = tid == leader ? state->tid : tid;
		emit(here, EVENT_SWAP_TIDS, 0, leader, &event);
	}
	state->task = (u64)task;
	state->tid = tid;
}
