/* Each site's totals in a window, and its slowest items. */
#include "work.h"

enum { WAITED, RAN };

static void count(struct core *core, const struct item *item, u32 histogram, i64 ns)
{
	ROW(core->sums.work_buckets, (u64)item->site << 32 | histogram << 8 | bucket_of(ns))->count++;
}

/* The length of the shortest wait or run that is among the longest. */
static i64 shortest_kept(const struct sums *sums, i64 (*length)(const struct item *))
{
	i64 longest[SLOWEST_KEPT] = { 0 };

	EACH(item, sums->slow) {
		i64 ns = length(item);

		for (u32 at = 0; at < SLOWEST_KEPT && ns > longest[SLOWEST_KEPT - 1]; at++) {
			i64 shorter = MIN(ns, longest[at]);
			longest[at] = MAX(ns, longest[at]);
			ns = shorter;
		}
	}
	return MAX(longest[SLOWEST_KEPT - 1], SLOW_NS);
}

static void keep_if_slow(struct sums *sums, const struct item *ended)
{
	/* One that may have been reported unfinished needs its last row, or it would seem to wait for ever.
	 */
	bool is_slow = MAX(wait_of(ended), run_of(ended)) >= SLOW_NS;

	if (!is_slow && !ended->outlasted)
		return;
	sums->slow_items += is_slow;
	*PUSH(sums->slow) = *ended;
	if (sums->slow.count < MAX(sums->prune_slow_at, 16 * SLOWEST_KEPT))
		return;
	i64 wait_ns = shortest_kept(sums, wait_of), run_ns = shortest_kept(sums, run_of);
	KEEP_IF(item, sums->slow, item->outlasted || wait_of(item) >= wait_ns || run_of(item) >= run_ns);
	sums->prune_slow_at = 2 * sums->slow.count;
}

void work_add_to_sites(struct core *core)
{
	i64 start = core->slice.start;

	EACH(item, core->state.items) {
		bool queued = item->queued >= start, started = item->started >= start,
		     held = item->held && !item->held_counted;

		if (item->outcome > STARTED)
			keep_if_slow(&core->sums, item);
		if (!queued && !started && !held && item->outcome != FINISHED && item->outcome != CANCELLED)
			continue;
		struct site_row *site = ROW(core->sums.sites, item->site);
		item->held_counted = item->held;
		site->queued += queued;
		site->held += held;
		site->cancelled += item->outcome == CANCELLED;
		site->started += started;
		site->rescued += started && item->flags & RESCUER;
		if (started && item->queued != NEVER) {
			site->wait_ns += wait_of(item);
			site->max_wait_ns = MAX(site->max_wait_ns, wait_of(item));
			count(core, item, WAITED, wait_of(item));
		}
		if (item->outcome == FINISHED) {
			site->run_ns += run_of(item);
			site->max_run_ns = MAX(site->max_run_ns, run_of(item));
			site->on_cpu_ns += item->on_cpu_ns;
			site->blocked_ns += item->blocked_ns;
			site->preempted_ns += item->preempted_ns;
			count(core, item, RAN, run_of(item));
		}
	}
}

void work_export_items(const struct item *at, size_t count, const char *table, struct output *out)
{
	struct {
		const struct item *at;
		size_t count;
	} items = { at, count };

	out->table = table;
#define FIELD(name) COLUMN(out, items, name)
	FIELD(item);
	FIELD(work);
	FIELD(queued);
	FIELD(activated);
	FIELD(started);
	FIELD(until);
	FIELD(on_cpu_ns);
	FIELD(blocked_ns);
	FIELD(preempted_ns);
	FIELD(thread);
	FIELD(tid);
	FIELD(queuer_tid);
	FIELD(cpu);
	FIELD(site);
	FIELD(pool);
	FIELD(flags);
	FIELD(outcome);
	FIELD(held);
#define MOMENT(name, moment)                                                                                 \
	COLUMN_OF(out, name "_workers", items, row->workers[moment]);                                        \
	COLUMN_OF(out, name "_idle", items, row->idle[moment]);                                              \
	COLUMN_OF(out, name "_backlog", items, row->backlog[moment])
	MOMENT("queued", AS_QUEUED);
	MOMENT("started", AS_STARTED);
	MOMENT("finished", AS_FINISHED);
	TEXT_COLUMN(out, items, comm);
	TEXT_COLUMN(out, items, queuer_comm);
}

/* Those that are open and old enough to be slow come first, and then some that have ended. */
static void export_slow_items(struct core *core, struct output *out)
{
	VECTOR(struct item) items = { 0 };

	EACH(item, core->state.items) {
		i64 began = item->queued == NEVER ? item->started : item->queued;

		if ((item->outlasted = began <= core->state.position - SLOW_NS))
			*PUSH(items) = *item;
	}
	EACH(item, core->sums.slow)
		*PUSH(items) = *item;
	work_export_items(items.at, items.count, "slow_items", out);
	free(items.at);
	out->table = "ended_slow";
	SCALAR(out, "count", core->sums.slow_items);
}

void work_export(struct core *core, struct output *out)
{
	struct sums *sums = &core->sums;

	out->table = "sites";
	COLUMN_OF(out, "site", sums->sites.rows, (u16)row->key);
#define SUM(name) COLUMN(out, sums->sites.rows, name)
	SUM(queued);
	SUM(held);
	SUM(cancelled);
	SUM(started);
	SUM(rescued);
	SUM(wait_ns);
	SUM(run_ns);
	SUM(on_cpu_ns);
	SUM(blocked_ns);
	SUM(preempted_ns);
	SUM(max_wait_ns);
	SUM(max_run_ns);
	out->table = "work_buckets";
	COLUMN_OF(out, "site", sums->work_buckets.rows, (u16)(row->key >> 32));
	COLUMN_OF(out, "ran", sums->work_buckets.rows, (bool)(row->key >> 8 & RAN));
	COLUMN_OF(out, "bucket", sums->work_buckets.rows, (u8)row->key);
	COLUMN(out, sums->work_buckets.rows, count);
	out->table = "pools";
	COLUMN_OF(out, "pool", sums->pools.rows, (u16)row->key);
	COLUMN(out, sums->pools.rows, started);
	COLUMN_OF(out, "max_backlog", sums->pools.rows, row->most[BACKLOG]);
	COLUMN_OF(out, "max_held", sums->pools.rows, row->most[HELD]);
	COLUMN_OF(out, "max_busy", sums->pools.rows, row->most[BUSY]);
	COLUMN(out, sums->pools.rows, max_workers);
	COLUMN(out, sums->pools.rows, min_idle);
	export_slow_items(core, out);
}
