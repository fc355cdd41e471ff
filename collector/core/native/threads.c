/* Which thread each tid means. */
#include "core.h"

#define RECENT_TIDS (1 << 15)

static const struct thread VACANT = { .state = UNSEEN, .stalled_from = NEVER };

void threads_init(struct state *state)
{
	*PUSH(state->threads) = VACANT; /* IDLE, which stays blank */
	names_init(state);
}

static void bind(struct core *core, u32 tid, i32 slot)
{
	struct state *state = &core->state;

	if (core->recent_tids.count)
		core->recent_tids.at[tid % RECENT_TIDS] = (struct recent_tid){ 0 };
	if (slot == IDLE) {
		map_remove(&state->slots, tid);
		return;
	}
	map_set(&state->slots, tid, slot);
	state->threads.at[slot].tid = tid;
}

static i32 create(struct core *core, u32 tid)
{
	struct state *state = &core->state;
	i32 slot = state->threads.count;

	if (state->free_slots.count)
		slot = state->free_slots.at[--state->free_slots.count];
	else
		*PUSH(state->threads) = VACANT;
	state->threads.at[slot].id = ++state->last_id;
	bind(core, tid, slot);
	return slot;
}

/* A tid that acts without having been born in the trace is a thread from then on. */
static i32 find_actor(struct core *core, u32 tid)
{
	i32 slot = map_get(&core->state.slots, tid);

	if (slot == IDLE && tid)
		slot = create(core, tid);
	core->recent_tids.at[tid % RECENT_TIDS] = (struct recent_tid){ tid, slot };
	return slot;
}

static inline i32 actor(struct core *core, u32 tid)
{
	struct recent_tid recent = core->recent_tids.at[tid % RECENT_TIDS];

	return RARELY(recent.tid != tid) ? find_actor(core, tid) : recent.slot;
}

static void identify(struct core *core, const struct event *event, struct actors *actors)
{
	struct state *state = &core->state;
	u32 pid = event->words[0], birth = event->words[1];
	i32 slot = map_get(&state->slots, event->tid);
	u32 known = state->threads.at[slot].birth;

	if (slot == IDLE || (birth && known ? birth != known : event->flags & NEW)) {
		actors->other = slot;
		slot = create(core, event->tid);
	}
	actors->subject = slot;
	struct thread *thread = &state->threads.at[slot], *first = thread, *last = thread;
	thread->pid = pid;
	thread->birth = birth;
	thread->kernel = event->flags & KERNEL;
	thread->user = event->flags & USER || (birth && !thread->kernel);
	thread->forked |= event->flags & NEW;
	thread->identified = event->time;
	if (event->flags & WHOLE_PROCESS && pid) {
		first = state->threads.at;
		last = LAST(state->threads);
	}
	for (struct thread *member = first; member <= last; member++) {
		if (member->pid != pid)
			continue;
		struct name name = state->names.at[member->name];
		name.named = event->words[2];
		name.cpu_cgroup = event->words[3];
		name.identified = true;
		names_set(state, member, name);
	}
}

static void rename_thread(struct state *state, struct thread *thread, const struct event *event)
{
	struct name name = state->names.at[thread->name];

	memset(name.comm, 0, sizeof(name.comm));
	memcpy(name.comm, event->text, strnlen(event->text, sizeof(event->text)));
	name.family = event->flags & NO_FAMILY ? 0 : name.family;
	names_set(state, thread, name);
}

static void set_family(struct state *state, struct thread *thread, u32 family)
{
	struct name name = state->names.at[thread->name];

	name.family = family;
	names_set(state, thread, name);
}

static void swap_tids(struct core *core, u32 leader_tid, u32 old_tid)
{
	struct state *state = &core->state;
	i32 leader = map_get(&state->slots, leader_tid), execing = map_get(&state->slots, old_tid);
	struct thread *thread = &state->threads.at[execing];

	if (!leader_tid || execing == IDLE || thread->swapped_out ||
	    (thread->pid && thread->pid != leader_tid))
		return;
	bind(core, leader_tid, execing);
	bind(core, old_tid, leader);
	thread->birth = 0; /* it takes the leader's start time too */
	state->threads.at[leader].swapped_out = leader != IDLE;
}

/* For a thread that is only mentioned. One that is not known yet is looked for again after the slice. */
static void find_other(struct core *core, u32 index)
{
	struct slice *slice = &core->slice;
	u32 tid = slice->events.at[index].other;

	if (!slice->detailed || !tid || tid == UNKNOWN_TID)
		return;
	if (!(slice->actors.at[index].other = map_get(&core->state.slots, tid)))
		*PUSH(slice->unknown_others) = index;
}

/* A wake-up can be reported after its waker's exit, or before a trace first shows the waker. */
static void find_unknown_others(struct core *core)
{
	struct slice *slice = &core->slice;

	EACH(index, slice->unknown_others) {
		u32 tid = slice->events.at[*index].other;
		i32 slot = map_get(&core->state.slots, tid);

		if (slot == IDLE || thread_at(core, slot)->forked)
			slot = map_get(&core->state.exited, tid);
		slice->actors.at[*index].other = slot;
	}
}

static void identify_unusual(struct core *core, u32 index)
{
	struct state *state = &core->state;
	struct slice *slice = &core->slice;
	const struct event *event = &slice->events.at[index];
	struct actors *actors = &slice->actors.at[index];

	core->sums.counts.events -= is_note(event->kind);
	switch (event->kind) {
	case IDENTITY:
		if (event->tid)
			identify(core, event, actors);
		return;
	case SWAP_TIDS:
		swap_tids(core, event->tid, event->other);
		return;
	case STACK_READ:
		actors->subject = map_get(&state->slots, event->tid);
		return;
	case WORK_SITE:
		EXTEND(state->functions, event->site + 1u);
		state->functions.at[event->site] = event->work;
		return;
	}
	actors->subject = actor(core, event->tid);
	if (event->kind == NAME && event->tid) {
		rename_thread(state, thread_at(core, actors->subject), event);
	} else if (event->kind == FAMILY && event->tid) {
		set_family(state, thread_at(core, actors->subject), event->other);
	} else if (event->kind == THROTTLE) {
		*PUSH(slice->throttle_events) = index;
	} else if (event->kind >= FIRST_FOREIGN_KIND) {
		*PUSH(slice->foreign_events) = index;
		find_other(core, index);
	} else if (event->kind >= WORK_ANSWER) {
		*PUSH(slice->work_events) = index;
	}
}

/* Fills in the slice's actors, following the births, execs and exits among its events. */
void threads_identify(struct core *core)
{
	struct state *state = &core->state;
	struct slice *slice = &core->slice;

	slice->throttle_events.count = slice->work_events.count = slice->foreign_events.count = 0;
	slice->unknown_others.count = slice->actors.count = 0;
	RESERVE(slice->actors, slice->events.count + 1);
	EXTEND(core->recent_tids, RECENT_TIDS);
	const struct event *event = slice->events.at;
	struct actors *actors = slice->actors.at;
	bool detailed = slice->detailed;
	for (size_t index = 0, count = slice->events.count; index < count; index++, event++, actors++) {
		u8 kind = event->kind;

		*actors = (struct actors){ 0 };
		if (RARELY(kind > IRQ_EXIT)) {
			identify_unusual(core, index);
			continue;
		}
		u32 other = event->other & -(u32)(kind <= RUNNING);
		actors->subject = actor(core, event->tid);
		actors->other = RARELY(other == UNKNOWN_TID) ? NOBODY : actor(core, other);
		if (detailed && kind == WAKEUP && !event->ref)
			find_other(core, index);
		if (RARELY(event->flags == TASK_X) && kind == SWITCH && event->tid) {
			map_set(&state->exited, event->tid, actors->subject);
			bind(core, event->tid, IDLE);
		}
	}
	slice->actors.count = slice->events.count;
	find_unknown_others(core);
	if (!slice->replayed)
		thread_sums_include(core);
}

/* The lowest is used first, and those at the end are dropped, so that a snapshot is small after a burst. */
static void list_free_slots(struct core *core)
{
	struct state *state = &core->state;

	while (state->threads.count > 1 && !LAST(state->threads)->id)
		state->threads.count--;
	core->sums.threads.count = MIN(core->sums.threads.count, state->threads.count);
	core->sums.rest.count = MIN(core->sums.rest.count, state->threads.count);
	state->free_slots.count = 0;
	for (size_t slot = state->threads.count; --slot;)
		if (!thread_at(core, slot)->id)
			*PUSH(state->free_slots) = slot;
}

/* After many short-lived threads most slots are free, and one survivor keeps them all from being dropped. */
void threads_copy_compact(struct state *to, const struct state *from)
{
	size_t free_left = from->free_slots.count;

	to->threads.at = allocate((from->threads.count - free_left) * sizeof(struct thread));
	to->threads.count = 0;
	for (size_t slot = 0; slot < from->threads.count; slot++) {
		if (free_left && (size_t)from->free_slots.at[free_left - 1] == slot)
			free_left--;
		else
			to->threads.at[to->threads.count++] = from->threads.at[slot];
	}
}

void threads_expand(struct state *state)
{
	size_t kept = state->threads.count, slots = kept + state->free_slots.count, next_free = 0;

	EXTEND(state->threads, slots);
	for (size_t slot = slots; next_free < state->free_slots.count && slot--;) {
		bool is_free = (size_t)state->free_slots.at[next_free] == slot;

		state->threads.at[slot] = is_free ? VACANT : state->threads.at[--kept];
		next_free += is_free;
	}
}

/* As a window closes. */
void threads_release(struct core *core)
{
	struct state *state = &core->state;

	KEEP_IF(slot, state->awake, thread_at(core, *slot)->state != DEAD);
	KEEP_IF(softirq, state->suspended, thread_at(core, softirq->slot)->state != DEAD);
	for (size_t slot = state->threads.count; --slot;) {
		struct thread *thread = thread_at(core, slot);

		thread->active = thread->forked = false;
		if (thread->state != DEAD)
			continue;
		if (map_get(&state->slots, thread->tid) == slot)
			bind(core, thread->tid, IDLE);
		*thread = VACANT;
		if (slot < core->sums.threads.count)
			core->sums.threads.at[slot] = (struct thread_sums){ 0 };
	}
	EACH(cpu, state->cpus)
		if (cpu->holder > IDLE && !thread_at(core, cpu->holder)->id)
			cpu->holder = NOBODY;
	list_free_slots(core);
	map_free(&state->exited);
	names_prune(state);
}

/* The living threads that a census could say more of: their state is unknown, or they have no name. */
void threads_list_unsure(const struct core *core, struct output *out)
{
	VECTOR(const struct thread *) unsure = { 0 };

	EACH(thread, core->state.threads)
		if (thread->state == UNKNOWN || (thread->state < DEAD && !thread->pid))
			*PUSH(unsure) = thread;
	out->table = "threads";
	COLUMN_OF(out, "tid", unsure, (*row)->tid);
	COLUMN_OF(out, "nameless", unsure, (bool)!(*row)->pid);
	COLUMN_OF(out, "unknown", unsure, (bool)((*row)->state == UNKNOWN));
	free(unsure.at);
}

void threads_export(const struct core *core, struct output *out)
{
	const struct state *state = &core->state;

	out->table = "threads";
	COLUMN(out, state->threads, id);
	COLUMN(out, state->threads, pid);
	COLUMN(out, state->threads, tid);
	COLUMN(out, state->threads, name);
	COLUMN(out, state->threads, state);
	COLUMN(out, state->threads, active);
	COLUMN(out, state->threads, since);
	COLUMN(out, state->threads, first_seen);
	COLUMN_OF(out, "kernel", state->threads, (bool)row->kernel);
	COLUMN_OF(out, "forked", state->threads, (bool)row->forked);
	COLUMN_OF(out, "syscall", state->threads, row->record.arg);
	names_export(state, out);
}
