/* Reads the per-CPU rings that the probes write (probes/ring.h). */
#pragma once

#include "event.h"

/* Where the reader stands on one CPU. live/rings.py has the same fields. */
struct cursor {
	i64 tail;
	i64 complete; /* its events are known up to here */
	i64 stuck_since; /* when the record at its tail was first found unfinished, or 0 */
	i64 gap_start, gap_end, gap_events; /* what the latest drain lost */
};

struct rings {
	const struct event *records;
	size_t count, size; /* CPUs from `count` up have no ring; `size` is a power of two */
	const char *heads; /* each counts the records that a CPU has ever reserved */
	size_t head_stride, cpus;
	struct cursor *cursors;
};

struct drained {
	size_t events;
	i64 watermark; /* every event older than this has now been returned, or is in a gap */
	bool more, has_gaps;
};

#define FEWEST_TAKEN 64 /* from a ring with a backlog; `room` must be more than this for each */

struct drained rings_drain(const struct rings *rings, i64 now, struct event *to, size_t room);
