/* Names the frames of stacks. The kernel does that itself, as for /proc/PID/stack, so no symbol table is
 * read or held, no address is shown, and modules are known as soon as they load.
 *
 * The keeper writes a request and runs an iterator. A stack is printed as a line for each frame, and a
 * closing line that starts with `=`. Frames with no closing line are void. */

struct stack_request {
	u32 first; /* a stack's id, or the lowest tid wanted */
	u32 remaining;
	u64 frames[STACK_DEPTH];
};
OPAQUE(stack_request);
BPF_ARRAY(stack_request, struct stack_request_bytes, 1);

INLINE struct stack_request *open_request(void)
{
	u32 only = 0;
	struct stack_request *request = (struct stack_request *)stack_request.lookup(&only);

	return request && request->remaining ? request : NULL;
}

INLINE void print_frames(void *output, u64 *frames)
{
	char format[] = "%pB\n";

#pragma nounroll
	for (int depth = 0; depth < STACK_DEPTH; depth++) {
		u64 address = frames[depth];

		if (!address)
			break;
		bpf_seq_printf(output, format, sizeof(format), &address, sizeof(address));
	}
}

/* Any iterator would do to run this once, and there are few maps to pass over. */
int print_kept_stack(u64 *ctx)
{
	void *output = FIELD(void *, ARGUMENT(0), ITERATOR_OUTPUT);
	struct stack_request *request = open_request();
	struct stack_counts *counts = find_stack_counts();

	if (!request || !counts)
		return 0;
	request->remaining = 0;
	u32 id = request->first;
	struct kept_stack *kept = place_of_stack(id);
	if (!kept || kept->id != id)
		return 0;
	print_frames(output, kept->stack.frames);
	/* Another module may now lie where one of its frames was. */
	u64 modules_replaced =
		kept->stack.modules_freed != counts->modules_freed && kept->modules_loaded != counts->modules_loaded;
	char format[] = "=%llu\n";
	if (*(volatile u64 *)&kept->id == id)
		bpf_seq_printf(output, format, sizeof(format), &modules_replaced, sizeof(modules_replaced));
	return 0;
}

/* For threads that blocked before the collector started, or over the rate cap, and are blocked still. */
int print_blocked_stack(u64 *ctx)
{
	void *output = FIELD(void *, ARGUMENT(0), ITERATOR_OUTPUT), *task = ARGUMENT(1);
	struct stack_request *request = open_request();

	if (!task || !request || tid_of(task) < request->first)
		return 0;
	if (classify(raw_state_of(task)) != STATE_D || FIELD(u8, task, TASK_ON_CPU))
		return 0;
	u64 seen[3] = { tid_of(task), bpf_ktime_get_ns() };
	__builtin_memset(request->frames, 0, sizeof(request->frames));
	if ((long)bpf_get_task_stack(task, request->frames, sizeof(request->frames), 0) <= 0)
		return 0;
	seen[2] = bpf_ktime_get_ns();
	print_frames(output, request->frames);
	char format[] = "=%llu %llu %llu\n";
	/* When the output is full, the kernel discards this thread's part and calls again. */
	if (!bpf_seq_printf(output, format, sizeof(format), seen, sizeof(seen)))
		request->remaining--;
	return 0;
}

int on_module_load(u64 *ctx)
{
	struct stack_counts *counts = find_stack_counts();

	if (counts)
		__sync_fetch_and_add(&counts->modules_loaded, 1);
	return 0;
}

int on_module_free(u64 *ctx)
{
	struct stack_counts *counts = find_stack_counts();

	if (counts)
		__sync_fetch_and_add(&counts->modules_freed, 1);
	return 0;
}
