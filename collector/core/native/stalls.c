/* Finds the long waits, blocks and work items that can trigger a capture. */
#include "work.h"

static bool has_agreed_to_wait(u8 state, const struct event *record)
{
	return state == WAIT && record->prio > NICE_0 && record->prio != NO_PRIO;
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

/* After the slice's states have been carried. */
void stalls_note_oldest(struct core *core)
{
	for (u32 cause = 0; cause < WATCHED; cause++)
		core->oldest[cause] = INT64_MAX;
	EACH(slot, core->state.awake) {
		const struct thread *thread = thread_at(core, *slot);
		u8 cause = thread->state - WAIT;

		if (thread->state != RUN && core->thresholds[cause] &&
		    thread->record.time > thread->stalled_from &&
		    !has_agreed_to_wait(thread->state, &thread->record))
			core->oldest[cause] = MIN(core->oldest[cause], thread->record.time);
	}
}

/* The longest wait and the longest block of those newly known to be past their threshold. */
void stalls_find(struct core *core, struct output *out)
{
	const struct slice *slice = &core->slice;
	struct stall worst[WATCH_WORK] = { 0 };

	EACH(index, slice->long_stays) {
		const struct interval *interval = &slice->intervals.at[*index];
		struct thread *thread = thread_at(core, interval->slot);
		u8 cause = interval->state - WAIT;
		i64 origin = origin_of(interval), ns = proven_ns(core, interval);
		bool is_new = origin > thread->stalled_from ||
			      (worst[cause].start == origin && worst[cause].tid == thread->tid);
		if (!is_new || ns < core->thresholds[cause])
			continue;
		thread->stalled_from = origin;
		if (ns > worst[cause].ns && !has_agreed_to_wait(interval->state, interval->record)) {
			worst[cause] = (struct stall){
				.start = origin, .ns = ns, .tid = thread->tid, .cause = cause
			};
			memcpy(worst[cause].comm, comm_at(core, interval->slot), sizeof(worst->comm));
		}
	}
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
