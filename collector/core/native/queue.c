/* Puts the events that are fed in order of time, and hands them on a slice at a time. */
#include "core.h"

#define WAKING_SLOTS 2048 /* far more than are ever between their two events at once */

/* Splits the events where time goes back. Run 0 is left for those that were fed earlier. */
static i64 find_runs(struct queue *queue, const struct event *events, size_t count)
{
	i64 earliest = INT64_MAX;

	queue->runs.count = 0;
	*PUSH(queue->runs) = (struct run){ 0 };
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && events[end].time >= events[end - 1].time;)
			end++;
		*PUSH(queue->runs) = (struct run){ events + first, events + end };
		earliest = MIN(earliest, events[first].time);
	}
	return earliest;
}

/* Makes room, and moves the queued events that the new ones must be merged with into run 0. */
static void set_overlap_aside(struct queue *queue, i64 earliest, size_t coming)
{
	if (queue->first) {
		queue->events.count -= queue->first;
		memmove(queue->events.at, queue->events.at + queue->first, BYTES(queue->events));
		queue->first = 0;
	}
	size_t kept = FIRST_ABOVE(queue->events, time, 0, earliest), moved = queue->events.count - kept;
	RESERVE(queue->events, queue->events.count + coming);
	if (!moved)
		return;
	RESERVE(queue->overlap, moved);
	memcpy(queue->overlap.at, queue->events.at + kept, moved * sizeof(struct event));
	queue->runs.at[0] = (struct run){ queue->overlap.at, queue->overlap.at + moved };
	queue->events.count = kept;
}

/* For all but plain events. Returns whether it is to be queued. */
static bool admit(struct core *core, struct event *event)
{
	struct queue *queue = &core->queue;

	if (!is_sound(event) || highest_cpu(event) >= core->limits.cpus) {
		core->sums.counts.corrupt++;
		return false;
	}
	if (event->kind == CHECK) {
		*PUSH(queue->checks) = (struct check){ event->time, event->wide[0] };
		return false;
	}
	if (event->time < core->state.position && !is_note(event->kind)) {
		core->sums.counts.late += event->kind != WAKING;
		return false;
	}
	event->time = MAX(event->time, core->state.position);
	queue->cpus = MAX(queue->cpus, highest_cpu(event) + 1);
	return true;
}

/* A tournament's key is a run's next time, from `base`, above the run's number. */
struct keys {
	i64 base;
	u32 bits;
	u64 beyond; /* the lowest key of a time that does not fit */
};

static inline u64 key_of(struct keys keys, const struct run *runs, u64 number)
{
	if (RARELY(runs[number].next == runs[number].end))
		return UINT64_MAX;
	u64 since = (u64)runs[number].next->time - (u64)keys.base;
	return MIN(since, keys.beyond >> keys.bits) << keys.bits | number;
}

/* Merges until the runs are used up, or their next times are too far from `base` for a key. */
static void merge_from(struct core *core, i64 base)
{
	struct queue *queue = &core->queue;
	struct run *runs = queue->runs.at;
	size_t count = queue->runs.count;
	u32 bits = 64 - __builtin_clzll(count), cpus = queue->cpus;
	struct keys keys = { base, bits, UINT64_MAX >> bits << bits };

	/* Each node keeps its loser. The winners, in the second half, are only needed to build it. */
	EXTEND(queue->tree, 3 * count);
	u64 *losers = queue->tree.at, *winners = losers + count;
	for (size_t number = 0; number < count; number++)
		winners[count + number] = key_of(keys, runs, number);
	for (size_t node = count - 1; node; node--) {
		winners[node] = MIN(winners[2 * node], winners[2 * node + 1]);
		losers[node] = MAX(winners[2 * node], winners[2 * node + 1]);
	}

	struct event *to = queue->events.at + queue->events.count;
	i64 position = core->state.position;
	for (u64 winner = winners[1]; winner < keys.beyond;) {
		u64 number = winner & ~keys.beyond;
		const struct event *event = runs[number].next++;

		__builtin_prefetch(event + 6);
		*to = *event;
		if (!RARELY(!is_plain(event, cpus) | (event->cpu >= cpus) | (event->time < position))) {
			to++;
		} else {
			to += admit(core, to);
			cpus = queue->cpus;
		}
		winner = key_of(keys, runs, number);
		for (size_t node = (count + number) / 2; node; node /= 2) {
			u64 rival = losers[node], least = MIN(rival, winner);
			losers[node] = rival ^ winner ^ least;
			winner = least;
		}
	}
	queue->events.count = to - queue->events.at;
}

/* Events of one time keep the order in which they were fed. */
void queue_feed(struct core *core, const struct event *events, size_t count)
{
	struct queue *queue = &core->queue;

	queue->checks.count = 0;
	if (!count)
		return;
	set_overlap_aside(queue, find_runs(queue, events, count), count);
	for (;;) {
		const struct event *earliest = NULL;

		EACH(run, queue->runs)
			if (run->next != run->end && (!earliest || run->next->time < earliest->time))
				earliest = run->next;
		if (!earliest)
			return;
		merge_from(core, earliest->time);
	}
}

/* Where a slice of about so many events would end. */
i64 queue_full_at(const struct queue *queue, size_t most)
{
	if (queue->events.count - queue->first <= most)
		return INT64_MAX;
	const struct event *first = queue->events.at + queue->first;
	return MAX(first[most].time, MIN(first->time, INT64_MAX - 1) + 1);
}

/* What little is known of a CPU inside its gap could only mislead. Threads' identities stay. */
static bool is_shed(struct core *core, const struct event *event)
{
	u8 kind = event->kind;

	if (!core->state.cpus.at[event->cpu].gaps || (kind >= IDENTITY && kind <= SWAP_TIDS) ||
	    kind == FAMILY || is_note(kind))
		return false;
	core->sums.counts.shed += kind != FOUND && kind != RUNNING && kind != WAKING;
	return true;
}

/* Also gives each WAKEUP the waker from its WAKING, which goes no further. */
void queue_take_slice(struct core *core)
{
	struct queue *queue = &core->queue;
	struct slice *slice = &core->slice;

	RESERVE(queue->events, 1);
	EXTEND(queue->wakings, WAKING_SLOTS);
	size_t stop = FIRST_ABOVE(queue->events, time, queue->first, slice->cut.end - 1);
	struct event *to = slice->events.at = queue->events.at + queue->first, *end = queue->events.at + stop;
	bool has_gap = slice->has_gap;
	struct waking *wakings = queue->wakings.at;
	for (const struct event *event = to; event < end; event++) {
		if (RARELY(has_gap) && is_shed(core, event))
			continue;
		u32 tid = event->kind == SWITCH ? event->other : event->tid;
		struct waking *waking = &wakings[tid % WAKING_SLOTS];
		if (event->kind == WAKING) {
			*waking = (struct waking){ tid, event->other, event->ref };
			continue;
		}
		if (to != event)
			*to = *event;
		if ((waking->tid == tid) & (tid != 0) & (event->kind <= WAKEUP)) {
			if (event->kind == WAKEUP && !event->flags) {
				to->other = waking->waker;
				to->ref = waking->source;
			}
			waking->tid = 0; /* also once it has the CPU: the wake-up itself may have been lost */
		}
		to++;
	}
	slice->events.count = to - slice->events.at;
	slice->later.at = end;
	slice->later.count = queue->events.count - stop;
	queue->first = stop;
	core->sums.counts.events += slice->events.count;
}
