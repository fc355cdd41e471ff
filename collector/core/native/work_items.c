/* Follows work items across slices. */
#include "work.h"

/* A slice can end between a queueing and its activation, which follows within microseconds. */
#define ACTIVATION_NS MS
#define LONGEST_BH_NS (1000 * MS)

/* A census can end a worker between slices, and its slot is then released. */
static bool has_lost_worker(const struct core *core, const struct item *item)
{
	if ((size_t)item->slot >= core->state.threads.count)
		return true;
	return thread_at(core, item->slot)->state == DEAD || thread_at(core, item->slot)->id != item->thread;
}

static void settle(struct core *core, struct item *item)
{
	const struct state *state = &core->state;
	i64 end = core->slice.cut.end;

	if (item->outcome == STARTED) {
		/* An end can go unreported. No worker exits inside an item, and no BH item outlasts its
		 * softirq. */
		if (item->slot == IDLE ? item->started < end - LONGEST_BH_NS : has_lost_worker(core, item))
			item->outcome = LOST;
		else if (item->slot != IDLE)
			item->until = end;
	} else if (item->outcome == PENDING) {
		if (!state->gets_answers && item->queued <= end - SLOW_NS)
			item->doubts = 1;
		item->held |= state->sees_activations && item->activated == NEVER &&
			      item->queued < end - ACTIVATION_NS;
	}
	core->sums.counts.work_unreported += item->outcome == LOST && !core->slice.has_gap;
}

/* Gives up on the doubtful first, and then on the newest: the oldest are the stalls. */
static void shed(struct core *core)
{
	size_t kept = 0;

	if (core->state.items.count <= core->limits.followed_items)
		return;
	for (int doubtful = 0; doubtful < 2; doubtful++) {
		EACH(item, core->state.items) {
			if (item->outcome == PENDING && !!item->doubts == doubtful &&
			    ++kept > core->limits.followed_items) {
				item->outcome = LOST;
				core->sums.counts.work_shed++;
			}
		}
	}
}

static void export_ended(const struct core *core, struct output *out)
{
	VECTOR(struct item) ended = { 0 };

	EACH(item, core->state.items)
		if (item->outcome > STARTED)
			*PUSH(ended) = *item;
	if (ended.count)
		work_export_items(ended.at, ended.count, "items", out);
	free(ended.at);
}

void work_follow(struct core *core, struct output *out)
{
	work_match(core);
	if (!core->state.items.count)
		return;
	EACH(item, core->state.items)
		settle(core, item);
	shed(core);
	work_split_runs(core);
	work_add_to_pools(core);
	if (!core->slice.replayed) {
		work_add_to_sites(core);
		stalls_find_work(core);
	}
	if (core->slice.detailed)
		export_ended(core, out);
	KEEP_IF(item, core->state.items, item->outcome <= STARTED);
}

struct queueing {
	u64 key; /* the item's address */
	i64 queued;
	u16 site;
	bool pending;
};

/* The items that seem to have been pending for a while at `now`, by events that may not be accounted yet. */
void work_list_pending(const struct core *core, i64 now, struct output *out)
{
	TABLE(struct queueing) latest = { 0 };

	EACH(item, core->state.items)
		if (item->outcome == PENDING)
			*ROW(latest, item->work) =
				(struct queueing){ item->work, item->queued, item->site, true };
	for (size_t at = core->queue.first; at < core->queue.events.count; at++) {
		const struct event *event = &core->queue.events.at[at];

		if (event->time > now)
			break;
		if (event->kind == WORK_QUEUE && event->work != HIDDEN)
			*ROW(latest, event->work) =
				(struct queueing){ event->work, event->time, event->site, true };
		else if (event->kind == WORK_START && !(event->flags & REQUEUED))
			ROW(latest, event->work)->pending = false;
	}
	KEEP_IF(row, latest.rows, row->pending && row->queued <= now - SLOW_NS);
	out->table = "pending";
	COLUMN_OF(out, "work", latest.rows, row->key);
	COLUMN(out, latest.rows, queued);
	COLUMN(out, latest.rows, site);
	FREE_TABLE(latest);
}
