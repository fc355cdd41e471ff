/* Finds the long waits, blocks and work items that can trigger a capture. */
#include "work.h"

#define NICE_0 120

static bool has_agreed_to_wait(const struct interval *interval)
{
	return interval->state == WAIT && interval->record->prio > NICE_0 &&
	       interval->record->prio != NO_PRIO;
}

static bool is_watched(const struct core *core, const struct interval *interval)
{
	return (interval->state == WAIT || interval->state == BLOCKED) &&
	       core->thresholds[interval->state - WAIT];
}

/* A stay that goes on counts as far as the kernel has confirmed it, if there is one to ask. */
static i64 proven_ns(const struct core *core, const struct interval *interval)
{
	bool goes_on = interval->ended == BY_NOTHING || interval->ended == BY_MIGRATE;
	i64 end = interval->end;

	if (goes_on && core->slice.cut.checked)
		end = MIN(end, thread_at(core, interval->slot)->confirmed);
	return end - origin_of(interval);
}

static void note_oldest(struct core *core)
{
	const struct slice *slice = &core->slice;

	EACH(slot, slice->touched) {
		const struct thread *thread = thread_at(core, *slot);
		const struct interval *open = &slice->intervals.at[thread->open - 1];

		if (is_watched(core, open) && !has_agreed_to_wait(open) &&
		    origin_of(open) > thread->stalled_from)
			core->oldest[open->state - WAIT] =
				MIN(core->oldest[open->state - WAIT], origin_of(open));
	}
}

/* The longest wait and the longest block of those newly known to be past their threshold. */
void stalls_find(struct core *core, struct output *out)
{
	const struct slice *slice = &core->slice;
	struct stall worst[WATCH_WORK] = { 0 };
	i64 shortest =
		MIN(core->thresholds[WATCH_WAIT] ?: INT64_MAX, core->thresholds[WATCH_BLOCKED] ?: INT64_MAX);

	for (u32 cause = 0; cause < WATCHED; cause++)
		core->oldest[cause] = INT64_MAX;
	if (shortest == INT64_MAX)
		return;
	EACH(interval, slice->intervals) {
		/* Only these two can have begun before their own start. */
		i64 origin = interval->carried || interval->began == BY_MIGRATE ? origin_of(interval)
										: interval->start;

		if (!RARELY(interval->end - origin >= shortest) || !is_watched(core, interval))
			continue;
		struct thread *thread = thread_at(core, interval->slot);
		u8 cause = interval->state - WAIT;
		i64 ns = proven_ns(core, interval);
		bool is_new = origin > thread->stalled_from ||
			      (worst[cause].start == origin && worst[cause].tid == thread->tid);
		if (!is_new || ns < core->thresholds[cause])
			continue;
		thread->stalled_from = origin;
		if (ns > worst[cause].ns && !has_agreed_to_wait(interval)) {
			worst[cause] = (struct stall){
				.start = origin, .ns = ns, .tid = thread->tid, .cause = cause
			};
			memcpy(worst[cause].comm, comm_at(core, interval->slot), sizeof(worst->comm));
		}
	}
	note_oldest(core);
	if (worst[WATCH_WAIT].ns || worst[WATCH_BLOCKED].ns)
		stalls_export(worst, LENGTH(worst), out);
}

static void consider_work(struct core *core, const struct item *item, i64 start, i64 ns, bool goes_on)
{
	struct stall *newest = &core->work_stall;

	if (ns < core->thresholds[WATCH_WORK]) {
		if (goes_on)
			core->oldest[WATCH_WORK] = MIN(core->oldest[WATCH_WORK], start);
	} else if (!newest->ns || start > newest->start || (start == newest->start && ns > newest->ns)) {
		/* The newest, so that an item that never ends hides none. */
		*newest = (struct stall){
			.start = start, .ns = ns, .tid = item->tid, .site = item->site, .cause = WATCH_WORK
		};
	}
}

void stalls_find_work(struct core *core)
{
	if (!core->thresholds[WATCH_WORK])
		return;
	EACH(item, core->state.items) {
		consider_work(core, item, item->queued, wait_of(item), is_believed_pending(item));
		consider_work(core, item, item->started, run_of(item), item->outcome == STARTED);
	}
}

/* Those with no length are to be passed over. */
void stalls_export(const struct stall *at, size_t count, struct output *out)
{
	struct {
		const struct stall *at;
		size_t count;
	} stalls = { at, count };

	out->table = "stalls";
	COLUMN(out, stalls, cause);
	COLUMN(out, stalls, start);
	COLUMN(out, stalls, ns);
	COLUMN(out, stalls, tid);
	COLUMN(out, stalls, site);
	TEXT_COLUMN(out, stalls, comm);
}
