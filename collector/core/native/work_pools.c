/* How many of each pool's items were pending, held back or running at once, and the backlog that each item
 * saw. */
#include "work.h"

static struct pool_row *pool_of(struct core *core, const struct item *item)
{
	struct pool_row *pool = ROW(core->sums.pools, item->pool);

	if (!pool->used)
		*pool = (struct pool_row){
			.key = item->pool, .max_workers = -1, .min_idle = NOT_KNOWN, .used = true
		};
	return pool;
}

/* An item enters or leaves a level only at one of its own events, or at the slice's edges. */
static void update_levels(struct core *core, struct item *item, i64 now)
{
	i64 left = is_believed_pending(item) ? core->slice.cut.end : left_queue(item);
	bool queued = item->queued != NEVER && item->queued <= now;
	bool inside[LEVELS] = {
		[BACKLOG] = queued && now < left,
		[HELD] = queued && item->held && now < (item->activated == NEVER ? left : item->activated),
		[BUSY] = item->started != NEVER && item->started <= now && now < item->until,
	};
	struct pool_row *pool = pool_of(core, item);
	u8 before = item->levels;

	item->levels = 0;
	for (u32 level = 0; level < LEVELS; level++) {
		pool->now[level] += inside[level] - (before >> level & 1);
		item->levels |= inside[level] << level;
	}
}

static void note_levels(struct pool_row *pool)
{
	for (u32 level = 0; level < LEVELS; level++)
		pool->most[level] = MAX(pool->most[level], pool->now[level]);
}

static void note_moment(struct core *core, struct item *item, u8 kind)
{
	struct pool_row *pool = pool_of(core, item);
	u32 moment = kind == WORK_QUEUE ? AS_QUEUED : kind == WORK_START ? AS_STARTED : AS_FINISHED;

	note_levels(pool);
	if (kind == WORK_ACTIVATE || kind == WORK_ANSWER)
		return;
	if (!core->slice.has_gap && item->pool != NOT_KNOWN)
		item->backlog[moment] = MIN(pool->now[BACKLOG], NOT_KNOWN - 1);
	if (item->workers[moment] != NOT_KNOWN)
		pool->max_workers = MAX(pool->max_workers, item->workers[moment]);
	pool->min_idle = MIN(pool->min_idle, item->idle[moment]);
	pool->started += moment == AS_STARTED;
}

static const struct event *event_at(const struct slice *slice, size_t at)
{
	return &slice->events.at[slice->work_events.at[at]];
}

void work_add_to_pools(struct core *core)
{
	const struct slice *slice = &core->slice;

	EACH(pool, core->sums.pools.rows)
		memset(pool->now, 0, sizeof(pool->now));
	EACH(item, core->state.items) {
		item->levels = 0;
		update_levels(core, item, slice->start);
	}
	EACH(pool, core->sums.pools.rows)
		note_levels(pool);
	/* A level is read once all the events of that time have changed it. */
	for (size_t first = 0, end = 0; first < core->owners.count; first = end) {
		i64 now = event_at(slice, first)->time;

		for (; end < core->owners.count && event_at(slice, end)->time == now; end++)
			if (core->owners.at[end])
				update_levels(core, item_numbered(core, core->owners.at[end]), now);
		for (size_t at = first; at < end; at++)
			if (core->owners.at[at])
				note_moment(core, item_numbered(core, core->owners.at[at]),
					    event_at(slice, at)->kind);
	}
}
