/* Each victim's thieves in a window, folded so that a row stays small and its sum stays exact.
 *
 * A theft is only appended to its victim's list, which on a large host is one cache miss. A full list is
 * tidied. */
#include "core.h"

#define SHORTEST_LIST 8
#define SHORTEST_TIDIED 32 /* a shorter list grows instead */
#define EARLY_GENEROSITY 2 /* a fold within the window keeps so many times as many */

/* Leaves one entry for each thief. */
static void combine(struct core *core, struct thread_sums *sums)
{
	struct thief *thieves = sums->thieves;
	size_t kept = 0, count = sums->thief_count;

	if (count < 2)
		return;
	u32 bits = 67 - __builtin_clzll(count), mask = (1u << bits) - 1;
	for (size_t at = 0; at < count; at += CACHE_LINE / sizeof(*thieves))
		__builtin_prefetch(&thieves[at], 1);
	core->places.count = 0;
	EXTEND(core->places, mask + 1);
	u32 *places = core->places.at; /* a hash table of the kept entries, from 1 */
	for (const struct thief *thief = thieves; thief < thieves + count; thief++) {
		u32 home = thief->code * 0x9E3779B1u >> (32 - bits), place;

		while ((place = places[home]) && RARELY(thieves[place - 1].code != thief->code))
			home = (home + 1) & mask;
		if (place) {
			thieves[place - 1].count += thief->count;
			thieves[place - 1].ns += thief->ns;
		} else {
			thieves[kept++] = *thief;
			places[home] = kept;
		}
	}
	sums->thief_count = kept;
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
	struct thief *thieves = sums->thieves;
	size_t chosen = 0, count = sums->thief_count;

	for (size_t at = 0; count > top && at < count; at++) {
		struct thief thief = thieves[at];

		if ((thief.code >> SORT_SHIFT) - first <= last - first) {
			thieves[at] = thieves[chosen];
			thieves[chosen++] = thief;
		}
	}
	if (chosen <= top)
		return;
	for (size_t at = 0; first == THIEF_THREAD && at < chosen; at++)
		__builtin_prefetch(thread_at(core, thieves[at].code));
	move_heaviest_first(thieves, chosen, top);
	for (size_t at = top; at < chosen; at++)
		thieves[at].code = folded(core, victim, thieves[at].code);
	combine(core, sums);
}

static void fold(struct core *core, i32 victim, size_t generosity)
{
	fold_sorts(core, victim, THIEF_THREAD, THIEF_THREAD, generosity * core->limits.top_threads);
	fold_sorts(core, victim, THIEF_GROUP, THIEF_OWN_GROUP, generosity * core->limits.top_groups);
	fold_sorts(core, victim, THIEF_INTERRUPT, THIEF_INTERRUPT, generosity * core->limits.top_interrupts);
}

static bool is_half_full(const struct thread_sums *sums)
{
	return 2 * sums->thief_count >= sums->thief_room;
}

void thieves_make_room(struct core *core, i32 victim)
{
	struct thread_sums *sums = &core->sums.threads.at[victim];
	size_t room = sums->thief_room;

	if (room >= MIN(SHORTEST_TIDIED, core->limits.thieves_each))
		combine(core, sums);
	if (is_half_full(sums) && room >= core->limits.thieves_each &&
	    core->sums.thief_room >= core->limits.spare_thieves)
		fold(core, victim, EARLY_GENEROSITY);
	if (!is_half_full(sums))
		return;
	sums->thieves =
		enlarged(sums->thieves, sums->thief_count, &room, SHORTEST_LIST, sizeof(*sums->thieves));
	core->sums.thief_room += room - sums->thief_room;
	sums->thief_room = room;
}

struct theft {
	i32 victim;
	struct thief thief;
};

static int by_code(const void *a, const void *b)
{
	u32 first = ((const struct theft *)a)->thief.code, second = ((const struct theft *)b)->thief.code;

	return (first > second) - (first < second);
}

/* By victim and code. Leaves every list empty. */
void thieves_export(struct core *core, struct output *out)
{
	VECTOR(struct theft) rows = { 0 };

	EACH(sums, core->sums.threads) {
		i32 victim = sums - core->sums.threads.at;
		size_t first = rows.count;

		combine(core, sums);
		fold(core, victim, 1);
		for (size_t at = 0; at < sums->thief_count; at++)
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
