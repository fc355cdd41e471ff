/* Joins a slice's work events into items.
 *
 * An address is no identity: items free themselves, queue themselves, and are cancelled in silence. So a
 * start belongs only to the latest queueing of its address, and only if that was for the same function and no
 * other start has claimed it. An end belongs only to its own worker's latest start. */
#include "work.h"

/* An item that a worker has taken but not yet started is on no list either, so one miss proves nothing. */
#define MISSES_TO_CANCEL 2

/* A CPU runs one BH item at a time. */
static u64 worker_key(i32 slot, u16 cpu)
{
	return slot == IDLE ? 1ull << 32 | cpu : (u64)slot;
}

static u32 create(struct core *core, const struct event *event)
{
	struct item *item = PUSH(core->state.items);

	*item = (struct item){ .item = ++core->state.last_item,
			       .work = event->work,
			       .queued = NEVER,
			       .activated = NEVER,
			       .started = NEVER,
			       .until = event->time,
			       .cpu = NO_CPU,
			       .site = event->site,
			       .pool = event->pool };
	for (u32 moment = 0; moment < MOMENTS; moment++)
		item->workers[moment] = item->idle[moment] = item->backlog[moment] = NOT_KNOWN;
	return core->state.items.count;
}

static void note_counts(struct item *item, u32 moment, const struct event *event)
{
	item->workers[moment] = event->workers;
	item->idle[moment] = event->idle;
}

static u32 queue(struct core *core, const struct event *event, i32 slot)
{
	if (event->work == HIDDEN) {
		ROW(core->sums.sites, event->site)->queued++;
		return 0;
	}
	u32 number = create(core, event);
	struct item *item = item_numbered(core, number);

	item->queued = event->time;
	item->flags = event->flags;
	item->queuer_tid = event->tid;
	item->queuer_cpu = event->cpu;
	memcpy(item->queuer_comm, comm_at(core, slot), sizeof(item->queuer_comm));
	note_counts(item, AS_QUEUED, event);
	if ((item->superseded = map_get(&core->pending_items, event->work)))
		item_numbered(core, item->superseded)->outcome = CANCELLED;
	map_set(&core->pending_items, event->work, number);
	return number;
}

static u32 activate(struct core *core, const struct event *event)
{
	u32 number = map_get(&core->pending_items, event->work);
	struct item *item = item_numbered(core, number);

	if (!item || item->activated != NEVER)
		return 0;
	item->activated = item->until = event->time;
	/* Unless it is held back, the kernel activates an item as it queues it, with interrupts off. */
	item->held |=
		core->state.cpus.at[event->cpu].just_queued != item->item || item->queuer_tid != event->tid;
	return number;
}

/* A site whose function is not known fits any. */
static bool share_function(const struct state *state, u16 first, u16 second)
{
	if (MAX(first, second) >= state->functions.count)
		return true;
	u32 one = state->functions.at[first], another = state->functions.at[second];
	return one == another || !one || !another;
}

static u32 claim(struct core *core, const struct event *start)
{
	u32 number = map_get(&core->pending_items, start->work);
	struct item *latest = item_numbered(core, number);

	if (!latest)
		return 0;
	if (start->flags &
	    REQUEUED) { /* the kernel lets an item be queued again just before it reports the start */
		number = latest->superseded;
		latest->superseded = 0;
	} else {
		latest->outcome = CANCELLED;
		map_remove(&core->pending_items, start->work);
	}
	return number && share_function(&core->state, item_numbered(core, number)->site, start->site) ? number
												      : 0;
}

static u32 start(struct core *core, const struct event *event, i32 slot)
{
	u32 number = claim(core, event) ?: create(core, event);
	u64 worker = worker_key(slot, event->cpu);
	struct item *item = item_numbered(core, number),
		    *unended = item_numbered(core, map_get(&core->running_items, worker));

	if (unended)
		unended->outcome = LOST;
	map_set(&core->running_items, worker, number);
	item->outcome = STARTED;
	item->started = item->until = event->time;
	item->flags |= event->flags;
	item->cpu = event->cpu;
	item->tid = event->tid;
	item->slot = slot;
	item->thread = thread_at(core, slot)->id;
	memcpy(item->comm, comm_at(core, slot), sizeof(item->comm));
	note_counts(item, AS_STARTED, event);
	return number;
}

static u32 end(struct core *core, const struct event *event, i32 slot)
{
	u64 worker = worker_key(slot, event->cpu);
	u32 number = map_get(&core->running_items, worker);
	struct item *item = item_numbered(core, number);

	if (!item)
		return 0;
	map_remove(&core->running_items, worker);
	if (item->work != event->work && event->work != HIDDEN) {
		item->outcome = LOST;
		return 0;
	}
	item->outcome = FINISHED;
	item->until = event->time;
	note_counts(item, AS_FINISHED, event);
	return number;
}

/* Cancelling has no tracepoint, so only the kernel's answer tells a stalled item from a cancelled one. */
static u32 hear_answer(struct core *core, const struct event *answer)
{
	u32 number = map_get(&core->pending_items, answer->work);
	struct item *item = item_numbered(core, number);

	if (!item || item->queued != (i64)answer->wide[1])
		return 0;
	if (answer->flags) {
		item->until = answer->time;
		item->doubts = 0;
	} else if (++item->doubts >= MISSES_TO_CANCEL) {
		item->outcome = CANCELLED;
		map_remove(&core->pending_items, answer->work);
	}
	return number;
}

static u32 follow(struct core *core, const struct event *event, i32 slot)
{
	switch (event->kind) {
	case WORK_QUEUE:
		return queue(core, event, slot);
	case WORK_ACTIVATE:
		return activate(core, event);
	case WORK_START:
		return start(core, event, slot);
	case WORK_END:
		return end(core, event, slot);
	default:
		return hear_answer(core, event);
	}
}

static void index_open_items(struct core *core)
{
	map_clear(&core->pending_items);
	map_clear(&core->running_items);
	EACH(item, core->state.items) {
		u32 number = item - core->state.items.at + 1;

		item->superseded = 0;
		if (item->outcome == PENDING)
			map_set(&core->pending_items, item->work, number);
		else
			map_set(&core->running_items, worker_key(item->slot, item->cpu), number);
	}
}

/* Leaves each item as it stands after the slice's events, and each event's item in `owners`. */
void work_match(struct core *core)
{
	const struct slice *slice = &core->slice;

	core->owners.count = 0;
	if (slice->work_events.count)
		index_open_items(core);
	EACH(index, slice->work_events) {
		const struct event *event = &slice->events.at[*index];

		/* Between any two events, a CPU in a gap may have run the item and queued it again. */
		if (slice->has_gap) {
			map_clear(&core->pending_items);
			map_clear(&core->running_items);
		}
		u32 owner = follow(core, event, slice->actors.at[*index].subject);
		*PUSH(core->owners) = owner;
		if (event->kind != WORK_ANSWER)
			core->state.cpus.at[event->cpu].just_queued =
				owner && event->kind == WORK_QUEUE ? item_numbered(core, owner)->item : 0;
	}
	if (slice->has_gap)
		EACH(item, core->state.items)
			item->outcome = LOST;
}
