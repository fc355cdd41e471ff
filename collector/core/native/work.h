/* Kernel work items. probes/workqueues/events.py has their events. */
#pragma once

#include "core.h"

enum work_flag { RESCUER = 16, REQUEUED = 32 };
#define HIDDEN 0 /* the address of an item in a trace that may not show them */
#define NOT_KNOWN 0xFFFF /* a pool, or one of its counts */
#define SLOW_NS (10 * MS)
#define SLOWEST_KEPT 16

static inline struct item *item_numbered(const struct core *core, u32 number)
{
	return number ? &core->state.items.at[number - 1] : NULL;
}

/* When it started or, if it never did, was last known to be pending. */
static inline i64 left_queue(const struct item *item)
{
	return item->started == NEVER ? item->until : item->started;
}

/* So far; -1 where the queueing was not seen. */
static inline i64 wait_of(const struct item *item)
{
	return item->queued == NEVER ? -1 : left_queue(item) - item->queued;
}

/* So far; -1 where the start was not seen. */
static inline i64 run_of(const struct item *item)
{
	return item->started == NEVER ? -1 : item->until - item->started;
}

static inline bool is_believed_pending(const struct item *item)
{
	return item->outcome == PENDING && !item->doubts;
}

/* work_items.c */
void work_follow(struct core *core, struct output *out);
void work_list_pending(const struct core *core, i64 now, struct output *out);

/* work_matching.c */
void work_match(struct core *core);

/* work_runs.c */
void work_split_runs(struct core *core);

/* work_pools.c */
void work_add_to_pools(struct core *core);

/* work_sums.c */
void work_add_to_sites(struct core *core);
void work_export_items(const struct item *items, size_t count, const char *table, struct output *out);
void work_export(struct core *core, struct output *out);
