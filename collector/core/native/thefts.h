/* The part of charging a wait that nearly every switch needs. thefts.c has the rest. */
#pragma once

#include "core.h"

#define FEW_TURNS 3 /* a wait behind so few is never worth putting off */

static inline void add_theft(struct core *core, i32 victim, u32 thief, i64 ns, u32 count)
{
	struct thread_sums *sums = &core->sums.threads.at[victim];

	if (RARELY(sums->thief_count == sums->thief_room))
		thieves_make_room(core, victim);
	sums->thieves[sums->thief_count++] = (struct thief){ thief, count, ns };
}

static inline u32 thief_of(const struct segment *segment)
{
	return segment->holder > IDLE ? (u32)segment->holder
				      : THIEF(segment->holder == IDLE ? THIEF_WAKEUP : THIEF_UNKNOWN, 0);
}

/* Most waits meet no interrupt and few switches, and need no search. Returns whether it was one. */
static inline bool charge_plain(struct core *core, const struct interval *wait)
{
	if (RARELY(wait->cpu == NO_CPU))
		return false;
	struct timeline *timeline = &core->slice.timelines.at[wait->cpu];
	const struct turn *interrupt = &timeline->interrupts.at[timeline->first_interrupt];
	const struct segment *segment = &timeline->segments.at[timeline->first_segment];
	i64 start = wait->start, end = wait->end;

	core->sums.cpus.at[wait->cpu].wait_ns += end - start;
	/* No later wait begins earlier, so every search can go on from here. */
	while (RARELY(interrupt->end <= start))
		interrupt++;
	while (segment[1].start <= start)
		segment++;
	__builtin_prefetch((const char *)segment + 3 * CACHE_LINE);
	timeline->first_interrupt = interrupt - timeline->interrupts.at;
	timeline->first_segment = segment - timeline->segments.at;
	if (interrupt->start < end || segment[FEW_TURNS].start < end || core->slice.throttles.count)
		return false;
	bool counts = wait->began != BY_NOTHING || timeline->first_segment;
	for (; start < end; start = (++segment)->start, counts = true)
		add_theft(core, wait->slot, thief_of(segment), MIN(segment[1].start, end) - start, counts);
	return true;
}
