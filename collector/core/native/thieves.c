/* Each victim's thieves in a window, folded so that a row stays small and its sum stays exact. */
#include "core.h"

#define SMALLEST_TABLE 4
#define EARLY_GENEROSITY 2 /* a fold within the window keeps so many times as many */
#define PREFETCH_AHEAD 8

static inline size_t home_of(const struct thread_sums *sums, u32 code)
{
	return (u64)(code * 0x9E3779B1u) * sums->thief_room >> 32;
}

static inline struct thief *place_of(const struct thread_sums *sums, u32 code)
{
	size_t at = home_of(sums, code);

	while (sums->thieves[at].code != code && sums->thieves[at].code)
		at = (at + 1) & (sums->thief_room - 1);
	return &sums->thieves[at];
}

/* There must be room. */
static inline void add(struct thread_sums *sums, struct thief thief)
{
	struct thief *place = place_of(sums, thief.code);

	sums->thief_count += !place->code;
	*place = (struct thief){ thief.code, place->count + thief.count, place->ns + thief.ns };
}

static bool is_heavier(const struct thief *a, const struct thief *b)
{
	return a->ns > b->ns || (a->ns == b->ns && a->code < b->code);
}

static void move_heaviest_first(struct thief *thieves, size_t count, size_t top)
{
	for (size_t next = 1; next < count; next++) {
		struct thief thief = thieves[next];
		size_t at = MIN(next, top - 1);

		if (next >= top) {
			if (!is_heavier(&thief, &thieves[at]))
				continue;
			thieves[next] = thieves[at];
		}
		for (; at && is_heavier(&thief, &thieves[at - 1]); at--)
			thieves[at] = thieves[at - 1];
		thieves[at] = thief;
	}
}

/* The next coarser thief. The victim's own process stays apart at every step. */
static u32 folded(const struct core *core, i32 victim, u32 code)
{
	if (code >> SORT_SHIFT != THIEF_THREAD)
		return THIEF(code >> SORT_SHIFT == THIEF_OWN_GROUP ? THIEF_OWN_OTHER : THIEF_OTHER, 0);
	const struct thread *thread = thread_at(core, code);
	return THIEF(thread->pid && thread->pid == thread_at(core, victim)->pid ? THIEF_OWN_GROUP
										: THIEF_GROUP,
		     thread->name);
}

/* Keeps the largest of the sorts from `first` to `last`, and folds the rest of them. */
static void fold_sorts(struct core *core, i32 victim, u32 first, u32 last, size_t top)
{
	struct thread_sums *sums = &core->sums.threads.at[victim];
	size_t chosen = 0, others = sums->thief_count;

	if (others <= top)
		return;
	RESERVE(core->folding, others + 1);
	struct thief *thieves = core->folding.at + 1;
	for (const struct thief *thief = sums->thieves; chosen < others; thief++) {
		bool is_chosen = (thief->code >> SORT_SHIFT) - first <= last - first, used = thief->code;

		thieves[is_chosen ? chosen : others - 1] =
			*thief; /* with no branch: a vacancy is written over later */
		chosen += used & is_chosen;
		others -= used & !is_chosen;
	}
	if (chosen <= top)
		return;
	move_heaviest_first(thieves, chosen, top);
	for (size_t at = top; at < chosen; at++)
		thieves[at].code = folded(core, victim, thieves[at].code);
	size_t count = sums->thief_count;
	memset(sums->thieves, 0, sums->thief_room * sizeof(*thieves));
	sums->thief_count = 0;
	for (size_t at = 0; at < count; at++)
		add(sums, thieves[at]);
}

static void fold(struct core *core, i32 victim, size_t generosity)
{
	fold_sorts(core, victim, THIEF_THREAD, THIEF_THREAD, generosity * core->limits.top_threads);
	fold_sorts(core, victim, THIEF_GROUP, THIEF_OWN_GROUP, generosity * core->limits.top_groups);
	fold_sorts(core, victim, THIEF_INTERRUPT, THIEF_INTERRUPT, generosity * core->limits.top_interrupts);
}

static void enlarge(struct core *core, struct thread_sums *sums)
{
	struct thief *old = sums->thieves;
	size_t old_room = sums->thief_room, room = MAX(2 * old_room, SMALLEST_TABLE);

	sums->thieves = memset(allocate(room * sizeof(*old)), 0, room * sizeof(*old));
	sums->thief_room = room;
	sums->thief_count = 0;
	core->sums.thief_room += room - old_room;
	for (size_t at = 0; at < old_room; at++)
		if (old[at].code)
			add(sums, old[at]);
	free(old);
}

static void make_room(struct core *core, i32 victim)
{
	struct thread_sums *sums = &core->sums.threads.at[victim];

	if (sums->thief_room >= core->limits.thieves_each &&
	    core->sums.thief_room >= core->limits.spare_thieves)
		fold(core, victim, EARLY_GENEROSITY);
	if (8 * sums->thief_count >= 5 * sums->thief_room)
		enlarge(core, sums);
}

/* Thefts are added many at a time, so that their victims' tables can be fetched ahead. */
void thieves_flush(struct core *core)
{
	struct thread_sums *threads = core->sums.threads.at;
	size_t count = core->thefts.count;

	for (size_t at = 0; at < count; at++) {
		const struct theft *theft = &core->thefts.at[at];

		if (at + 2 * PREFETCH_AHEAD < count) {
			const struct theft *soon = theft + PREFETCH_AHEAD;
			const struct thread_sums *sums = &threads[soon->victim];

			__builtin_prefetch(&threads[soon[PREFETCH_AHEAD].victim].thieves);
			if (sums->thieves)
				__builtin_prefetch(&sums->thieves[home_of(sums, soon->thief.code)], 1);
		}
		struct thread_sums *sums = &threads[theft->victim];
		if (RARELY(4 * sums->thief_count >= 3 * sums->thief_room))
			make_room(core, theft->victim);
		add(sums, theft->thief);
	}
	core->thefts.count = 0;
}

static int by_code(const void *a, const void *b)
{
	u32 first = ((const struct theft *)a)->thief.code, second = ((const struct theft *)b)->thief.code;

	return (first > second) - (first < second);
}

/* By victim and code. Leaves every table empty. */
void thieves_export(struct core *core, struct output *out)
{
	VECTOR(struct theft) rows = { 0 };

	EACH(sums, core->sums.threads) {
		i32 victim = sums - core->sums.threads.at;
		size_t first = rows.count;

		fold(core, victim, 1);
		for (size_t at = 0; at < sums->thief_room; at++)
			if (sums->thieves[at].ns > 0)
				*PUSH(rows) = (struct theft){ victim, sums->thieves[at] };
		if (rows.count > first)
			qsort(rows.at + first, rows.count - first, sizeof(*rows.at), by_code);
		free(sums->thieves);
		sums->thieves = NULL;
		sums->thief_room = sums->thief_count = 0;
	}
	core->sums.thief_room = 0;
	out->table = "thieves";
	COLUMN_OF(out, "owner", rows, row->victim);
	COLUMN_OF(out, "code", rows, row->thief.code);
	COLUMN_OF(out, "ns", rows, row->thief.ns);
	COLUMN_OF(out, "count", rows, row->thief.count);
	free(rows.at);
}
