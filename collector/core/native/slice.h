/* What is known of the slice of time that is being accounted. Its memory serves one slice after another. */
#pragma once

#include "state.h"

/* Where a slice ends. The tape keeps the first part. */
struct cut {
	i64 end, window_start;
	bool warming_up; /* only who is doing what is wanted */
	bool closes_window, wakes_sleepers;

	i64 look_until; /* later events may be held against open stays: up to here, and so many */
	size_t look_ahead;
	bool checked; /* there is a kernel to ask */
	i64 check_start, check_end; /* NEVER if no check speaks for this cut */
};

/* An event's `tid` and `other` as slots. For an IDENTITY, `other` is the thread whose tid it takes. */
struct actors {
	i32 subject, other;
	u32 segment : 31; /* the one that it begins on its CPU, or 0 */
	u32 disowned : 1; /* that segment is contradicted */
};

/* Who held a CPU, until the next segment. */
struct segment {
	i64 start;
	i64 irq_ns; /* taken from its holder */
	i32 holder; /* NOBODY where not known, or contradicted */
	u8 task_state; /* of the thread that left */
	bool switched;
};

/* An interrupt's part in this slice. */
struct span {
	i64 start, end;
	i64 entered; /* perhaps before the slice */
	i64 own_ns; /* less nested interrupts */
	i64 earlier_ns; /* the same in earlier slices, since it entered */
	i64 parts_ns; /* and before that, if it is a softirq that was switched out */
	u32 source, segment;
	u32 earlier_part; /* the span before it was switched out, from 1 */
	bool ended, handled, unsound;
	bool steals; /* false for a softirq in ksoftirqd, which is that thread's own work */
};

/* A thief's turn on a CPU. Threads' turns are on a clock that stands still during interrupts. */
struct turn {
	i64 start, end;
	i64 before_ns; /* for an interrupt, the sum of the earlier ones */
	u32 thief;
	bool first; /* it takes the CPU here, rather than going on */
};
typedef VECTOR(struct turn) turns;

struct timeline {
	VECTOR(struct segment) segments; /* the first goes on from the last slice */
	VECTOR(struct span) spans;
	turns threads, interrupts;
	u32 open[LAYERS]; /* the span that awaits its layer's next event, from 1 */
	u32 segment; /* how far the interrupts have got */
	size_t first_segment, first_interrupt; /* how far the waits have got */
	u32 entry; /* the event that began its last segment, from 1 */
	bool in_softirq, told; /* `told`: an event has said who runs here */
};

/* One thread's time in one state. Intervals are in the order in which they began, and some have no length. */
struct interval {
	i64 start, end;
	const struct event *record; /* what began the state, even in an earlier slice or before a migration */
	i32 slot;
	u32 link; /* a run's segment, the interval before a migration, or the event that ended a sleep */
	u16 cpu;
	u8 state, began, ended;
	bool carried; /* it goes on from the last slice */
	bool left_cpu; /* it began with its thread's own switch */
};

struct throttle {
	i64 start, end;
	u32 queue;
	bool carried;
};

/* A stack that was read while its thread was blocked. */
struct reading {
	u64 key; /* the interval */
	const struct event *event;
};

struct slice {
	i64 start;
	struct cut cut;
	bool has_gap; /* some CPU's events are missing */
	bool replayed, detailed;
	struct {
		struct event *at;
		size_t count;
	} events, later; /* those after the cut */
	VECTOR(struct actors) actors;
	/* Indexes of events. `marks` are the interrupts', with the switches that may suspend a softirq. */
	VECTOR(u32) marks, throttle_events, work_events, foreign_events, unknown_others;
	VECTOR(struct timeline) timelines; /* by CPU */
	VECTOR(struct interval) intervals;
	VECTOR(u32)
	off_cpu, long_stays; /* the intervals that may matter to the stacks, and to the triggers */
	VECTOR(i32) touched; /* the threads that have intervals */
	VECTOR(struct throttle) throttles; /* by queue and time */
	TABLE(struct reading) readings;
	/* What later events proved false, which the tape must keep: CPUs' open stays, and threads'. */
	VECTOR(u32) disowned, refuted;
};

#define SLICE_VECTORS(X)                                                                                     \
	X(actors), X(marks), X(throttle_events), X(work_events), X(foreign_events), X(unknown_others),       \
		X(timelines), X(intervals), X(touched), X(off_cpu), X(long_stays), X(throttles),             \
		X(readings.rows), X(readings.index.entries), X(disowned), X(refuted)

static inline i64 origin_of(const struct interval *interval)
{
	return interval->record->time;
}

static inline i64 segment_end(const struct slice *slice, const struct timeline *timeline, size_t segment)
{
	return segment + 1 < timeline->segments.count ? timeline->segments.at[segment + 1].start
						      : slice->cut.end;
}
