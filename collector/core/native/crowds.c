/* Long waits on a crowded CPU, charged without pairing every wait with every switch.
 *
 * The CPU's thieves are sorted into a few columns: its heaviest threads, then its heaviest names, then the
 * rest. A wait's share of a column is the difference of the column's running sum between its two ends. */
#include "thefts.h"

enum {
	NAMED = 8,
	GROUPS = 4,
	IDLE_COLUMN = NAMED,
	UNKNOWN_COLUMN,
	FIRST_FOLDED,
	OTHER_COLUMN = FIRST_FOLDED + GROUPS,
	COLUMNS,
	FOLDED = COLUMNS - FIRST_FOLDED,
};
#define COUNT_SHIFT 43 /* a count and a time share one sum: no window is as long as 2^43 ns */

struct candidate {
	u64 key; /* a thief */
	double weight;
	u32 column, process;
};
typedef TABLE(struct candidate) candidates;

/* The running sums of the folded columns, for one process's threads alone. */
struct process {
	u64 key;
	u64 sums[FOLDED];
};

struct victim {
	u64 key;
	u64 sums[COLUMNS], own[FOLDED];
	u32 process; /* from 1; 0 if none of its process's threads is folded */
};

/* The waits that begin or end before a turn, as a list. Edge 2n + 1 begins wait n, and edge 2n + 2 ends it.
 */
struct place {
	u32 first_edge, candidate;
	i32 arriving;
};

struct crowd {
	candidates thieves, groups;
	TABLE(struct process) processes;
	TABLE(struct victim) victims;
	VECTOR(struct place) places;
	VECTOR(u32) next_edge;
	u32 codes[COLUMNS];
};

static void weigh(struct crowd *crowd, const turns *turns, const struct wait *waits, size_t count)
{
	EXTEND(crowd->places, turns->count + 1);
	EXTEND(crowd->next_edge, 2 * count + 1);
	for (u32 edge = 1; edge <= 2 * count; edge++) {
		const struct wait *wait = &waits[(edge - 1) / 2];
		struct place *place = &crowd->places.at[edge & 1 ? wait->low : wait->high];

		place->arriving += edge & 1 ? 1 : -1;
		crowd->next_edge.at[edge] = place->first_edge;
		place->first_edge = edge;
	}
	i64 waiting = 0;
	for (size_t at = 0; at < turns->count; at++) {
		if (!(waiting += crowd->places.at[at].arriving))
			continue;
		struct candidate *thief = ROW(crowd->thieves, turns->at[at].thief);
		thief->weight += (double)waiting * (turns->at[at].end - turns->at[at].start);
		crowd->places.at[at].candidate = thief - crowd->thieves.rows.at + 1;
	}
}

/* Gives so many columns, from `first`, to the heaviest of those that are still in OTHER_COLUMN. */
static void name_heaviest(struct crowd *crowd, candidates *table, u32 first, size_t most)
{
	for (u32 column = first; column < first + most; column++) {
		struct candidate *heaviest = NULL;

		EACH(each, table->rows)
			if (each->column == OTHER_COLUMN && (!heaviest || each->weight > heaviest->weight))
				heaviest = each;
		if (!heaviest)
			return;
		heaviest->column = column;
		crowd->codes[column] = heaviest->key;
	}
}

static bool is_folded_thread(const struct candidate *thief)
{
	return thief->column == OTHER_COLUMN && thief->key >> SORT_SHIFT == THIEF_THREAD;
}

static void choose_columns(struct core *core, struct crowd *crowd)
{
	crowd->codes[IDLE_COLUMN] = THIEF(THIEF_WAKEUP, 0);
	crowd->codes[UNKNOWN_COLUMN] = THIEF(THIEF_UNKNOWN, 0);
	crowd->codes[OTHER_COLUMN] = THIEF(THIEF_OTHER, 0);
	EACH(thief, crowd->thieves.rows) {
		u32 sort = thief->key >> SORT_SHIFT;
		thief->column = sort == THIEF_WAKEUP	? IDLE_COLUMN
				: sort == THIEF_UNKNOWN ? UNKNOWN_COLUMN
							: OTHER_COLUMN;
	}
	name_heaviest(crowd, &crowd->thieves, 0, MIN(core->limits.named_in_crowd, NAMED));
	EACH(thief, crowd->thieves.rows) {
		if (!is_folded_thread(thief))
			continue;
		struct candidate *group =
			ROW(crowd->groups, THIEF(THIEF_GROUP, thread_at(core, thief->key)->name));
		group->weight += thief->weight;
		group->column = OTHER_COLUMN;
	}
	name_heaviest(crowd, &crowd->groups, FIRST_FOLDED, GROUPS);
	EACH(thief, crowd->thieves.rows) {
		if (!is_folded_thread(thief))
			continue;
		const struct thread *thread = thread_at(core, thief->key);
		thief->column = ROW(crowd->groups, THIEF(THIEF_GROUP, thread->name))->column;
		if (!thread->pid)
			continue;
		struct process *process = ROW(crowd->processes, thread->pid);
		thief->process = process - crowd->processes.rows.at + 1;
	}
}

/* Sums may wrap; their differences are still right. */
static void pass_edge(struct core *core, struct crowd *crowd, i32 slot, const u64 running[COLUMNS],
		      bool begins)
{
	struct victim *victim = ROW(crowd->victims, slot);
	u64 sign = begins ? -1 : 1;

	for (u32 column = 0; column < COLUMNS; column++)
		victim->sums[column] += sign * running[column];
	if (!victim->process &&
	    !(victim->process = map_get(&crowd->processes.index, thread_at(core, slot)->pid)))
		return;
	for (u32 column = 0; column < FOLDED; column++)
		victim->own[column] += sign * crowd->processes.rows.at[victim->process - 1].sums[column];
}

static void sweep(struct core *core, struct crowd *crowd, const turns *turns, const struct wait *waits)
{
	u64 running[COLUMNS] = { 0 };

	EACH(place, crowd->places) {
		for (u32 edge = place->first_edge; edge; edge = crowd->next_edge.at[edge])
			pass_edge(core, crowd, waits[(edge - 1) / 2].victim, running, edge & 1);
		if (!place->candidate)
			continue;
		const struct turn *turn = &turns->at[place - crowd->places.at];
		const struct candidate *thief = &crowd->thieves.rows.at[place->candidate - 1];
		u64 amount = turn->end - turn->start + ((u64)turn->first << COUNT_SHIFT);

		running[thief->column] += amount;
		if (thief->process)
			crowd->processes.rows.at[thief->process - 1].sums[thief->column - FIRST_FOLDED] +=
				amount;
	}
}

static void add_share(struct core *core, i32 victim, u32 thief, u64 share)
{
	if (share)
		add_theft(core, victim, thief, share & ((1ull << COUNT_SHIFT) - 1), share >> COUNT_SHIFT);
}

/* Each wait spans its turns whole. */
void crowd_charge(struct core *core, const turns *turns, const struct wait *waits, size_t count)
{
	struct crowd crowd = { 0 };

	weigh(&crowd, turns, waits, count);
	choose_columns(core, &crowd);
	sweep(core, &crowd, turns, waits);
	EACH(victim, crowd.victims.rows) {
		for (u32 column = 0; column < COLUMNS; column++) {
			u64 own = column >= FIRST_FOLDED ? victim->own[column - FIRST_FOLDED] : 0;

			add_share(core, victim->key, crowd.codes[column], victim->sums[column] - own);
			add_share(core, victim->key, crowd.codes[column] + THIEF(1, 0),
				  own); /* each OWN sort follows its own */
		}
	}
	FREE_TABLE(crowd.thieves);
	FREE_TABLE(crowd.groups);
	FREE_TABLE(crowd.processes);
	FREE_TABLE(crowd.victims);
	free(crowd.places.at);
	free(crowd.next_edge.at);
}
