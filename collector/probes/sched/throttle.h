/* CPU quotas have no tracepoint. A throttle is seen when one of its tasks is switched out or woken;
 * its run queue is then watched, and the throttle ends at the first switch or interrupt on that CPU that
 * finds it lifted. */

#if defined(TASK_QUEUE) && defined(QUEUE_THROTTLED) && defined(QUEUE_GROUP) && defined(GROUP_ID)

/* Returns the id of the task's scheduling group. The caller holds `cpu`'s run queue lock. */
INLINE u16 note_throttle(struct here *here, void *task, u32 cpu)
{
	if (prio_of(task) < FIRST_FAIR_PRIO)
		return 0;
	void *queue = FIELD(void *, task, TASK_QUEUE);
	u16 group = FIELD(u32, FIELD(void *, queue, QUEUE_GROUP), GROUP_ID);
	if (!FIELD(int, queue, QUEUE_THROTTLED))
		return group;

	struct cpu_state *state = state_of(cpu);
	if (!state)
		return group;
	u32 vacant = WATCHED_QUEUES, known = 0;
	for (u32 i = 0; i < WATCHED_QUEUES && !known; i++) {
		u64 watched = state->watched_queue[i];
		known = watched == (u64)queue;
		if (!watched && vacant == WATCHED_QUEUES)
			vacant = i;
	}
	if (!known) {
		if (vacant == WATCHED_QUEUES) {
			here->state->map_full++;
			return group;
		}
		state->watched_group[vacant] = group;
		barrier();
		state->watched_queue[vacant] = (u64)queue;
		__sync_fetch_and_add(&state->watching, 1);
	}
	struct event event = { .group = group, .arg = cpu };
	emit(here, EVENT_THROTTLE, 1, 0, &event);
	return group;
}

INLINE void check_throttles(struct here *here)
{
	struct cpu_state *state = here->state;

	if (!state->watching)
		return;
#pragma clang loop unroll(disable)
	for (u32 i = 0; i < WATCHED_QUEUES; i++) {
		u64 queue = state->watched_queue[i], owner = 0;
		u32 throttled = 0, group = 0;

		if (!queue)
			continue;
		/* The cgroup may be gone and its memory reused, so its id is checked too. */
		bpf_probe_read_kernel(&throttled, 4, (char *)queue + QUEUE_THROTTLED);
		bpf_probe_read_kernel(&owner, 8, (char *)queue + QUEUE_GROUP);
		bpf_probe_read_kernel(&group, 4, (char *)owner + GROUP_ID);
		if (throttled && (u16)group == state->watched_group[i])
			continue;
		struct event event = { .group = state->watched_group[i], .arg = here->cpu };
		emit(here, EVENT_THROTTLE, 0, 0, &event);
		state->watched_queue[i] = 0;
		__sync_fetch_and_add(&state->watching, -1);
	}
}

#else
INLINE u16 note_throttle(struct here *here, void *task, u32 cpu) { return 0; }
INLINE void check_throttles(struct here *here) {}
#endif
