/* Splits each item's run by what the scheduler did with its worker. Time that it lost is in no part. */
#include "work.h"

struct worker {
	u64 key; /* its slot */
	u32 first_run, last_run; /* items, linked in order of time */
	bool has_intervals;
};
typedef TABLE(struct worker) workers;

static void add_part(struct item *item, u8 state, i64 start, i64 end)
{
	i64 ns = MIN(end, item->until) - MAX(start, item->started);

	if (ns > 0 && state >= RUN && state <= SLEEP)
		*(state == RUN	  ? &item->on_cpu_ns
		  : state == WAIT ? &item->preempted_ns
				  : &item->blocked_ns) += ns;
}

static void add_run(struct core *core, workers *workers, u32 number)
{
	struct item *item = item_numbered(core, number);

	if (item->slot == IDLE) { /* a softirq cannot sleep */
		add_part(item, RUN, core->slice.start, core->slice.cut.end);
		return;
	}
	if ((size_t)item->slot >= core->state.threads.count) /* its worker has gone */
		return;
	struct worker *worker = ROW(*workers, item->slot);
	*(worker->last_run ? &item_numbered(core, worker->last_run)->next_run : &worker->first_run) = number;
	worker->last_run = number;
	item->next_run = 0;
}

static void add_interval(struct core *core, struct worker *worker, u8 state, i64 start, i64 end)
{
	for (struct item *item; (item = item_numbered(core, worker->first_run));
	     worker->first_run = item->next_run) {
		add_part(item, state, start, end);
		if (item->until > end)
			return;
	}
}

void work_split_runs(struct core *core)
{
	const struct slice *slice = &core->slice;
	workers workers = { 0 };

	EACH(item, core->state.items)
		if (item->started != NEVER && item->started < slice->start)
			add_run(core, &workers, item - core->state.items.at + 1);
	for (size_t at = 0; at < core->owners.count; at++)
		if (slice->events.at[slice->work_events.at[at]].kind == WORK_START)
			add_run(core, &workers, core->owners.at[at]);
	if (!workers.rows.count)
		return;
	u64 some_slots[16] = { 0 }; /* a filter, since nearly every interval is another thread's */
	EACH(worker, workers.rows)
		some_slots[worker->key / 64 % LENGTH(some_slots)] |= 1ull << worker->key % 64;
	EACH(interval, slice->intervals) {
		u32 slot = interval->slot, number;

		if (!(some_slots[slot / 64 % LENGTH(some_slots)] >> slot % 64 & 1) ||
		    !(number = map_get(&workers.index, slot)))
			continue;
		workers.rows.at[number - 1].has_intervals |= interval->state < DEAD;
		if (interval->state < DEAD)
			add_interval(core, &workers.rows.at[number - 1], interval->state,
				     MAX(interval->start, slice->start), interval->end);
	}
	/* A sleeper has no interval until it wakes. */
	EACH(worker, workers.rows)
		if (!worker->has_intervals && thread_at(core, worker->key)->state != UNKNOWN)
			add_interval(core, worker, SLEEP, slice->start, slice->cut.end);
	FREE_TABLE(workers);
}
