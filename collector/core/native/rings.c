#include "rings.h"

#define KEPT_AFTER_OVERFLOW 32
#define MOST_NESTED 16 /* records that can come between one's reserving its place and reading the clock */
#define SECOND 1000000000ll
#define STUCK_AFTER_NS SECOND /* no probe takes so long over a record */
#define FUTURE_NS (10 * SECOND)

static i64 head_of(const struct rings *rings, size_t cpu)
{
	return __atomic_load_n((const i64 *)(rings->heads + cpu * rings->head_stride), __ATOMIC_ACQUIRE) &
	       (INT64_MAX >> 2);
}

/* What only the reader can know to be false. Such a record gets no kind, so the core counts it as corrupt. */
static inline bool is_false(const struct rings *rings, const struct event *event, i64 now)
{
	bool not_a_probes = is_among(event->kind, 1 << FOUND | 1 << FORGET | 1 << CHECK | 1 << STACK_READ |
							  1 << WORK_ANSWER);

	return not_a_probes | (event->time > now + FUTURE_NS) | (highest_cpu(event) >= rings->cpus);
}

/* Up to the first record that is still being written. Returns how many. */
static size_t copy(const struct rings *rings, size_t cpu, i64 first, size_t wanted, i64 now, struct event *to)
{
	const struct event *ring = rings->records + cpu * rings->size;
	struct cursor *cursor = &rings->cursors[cpu];
	u32 shift = __builtin_ctzll(rings->size);
	bool first_is_stuck =
		first == cursor->tail && cursor->stuck_since && now - cursor->stuck_since > STUCK_AFTER_NS;

	for (size_t at = 0; at < wanted; at++) {
		u64 sequence = first + at;
		const struct event *record = &ring[sequence & (rings->size - 1)];
		bool finished =
			__atomic_load_n(&record->cpu, __ATOMIC_ACQUIRE) == (u16)((sequence >> shift) + 1);

		if (RARELY(!finished) && (at || !first_is_stuck)) {
			if (at || !cursor->stuck_since)
				cursor->stuck_since = now;
			return at;
		}
		__builtin_prefetch(record + 16);
		struct event event = *record;
		event.cpu = cpu;
		if (RARELY(!finished | is_false(rings, &event, now)))
			event = (struct event){ .time = at ? to[at - 1].time : cursor->complete };
		to[at] = event;
	}
	cursor->stuck_since = 0;
	return wanted;
}

static size_t drain_ring(const struct rings *rings, size_t cpu, i64 first, i64 head, size_t wanted, i64 now,
			 struct event *to)
{
	struct cursor *cursor = &rings->cursors[cpu];
	i64 count = copy(rings, cpu, first, wanted, now, to);

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	i64 overwritten = head_of(rings, cpu) - (i64)rings->size - first;
	if (overwritten >= count || !count)
		return 0; /* the next drain starts afresh from the same tail */
	if (overwritten > 0) {
		first += overwritten;
		count -= overwritten;
		memmove(to, to + overwritten, count * sizeof(*to));
	}
	if (first > cursor->tail) {
		cursor->gap_start = cursor->complete;
		cursor->gap_end = MAX(to->time, cursor->complete);
		cursor->gap_events = first - cursor->tail;
	}
	cursor->tail = first + count;
	/* A record interrupted between reserving and reading the clock is newer than those that follow it. */
	i64 newest = now;
	for (i64 at = MAX(count - MOST_NESTED, 0); cursor->tail != head && at < count; at++)
		newest = MIN(newest, to[at].time);
	cursor->complete = MAX(cursor->complete, newest);
	return count;
}

/* Once the reader is too slow, every ring that is far behind starts afresh. One gap for them all costs much
 * less than each overflowing in its turn. */
static i64 first_to_read(const struct rings *rings, size_t cpu, i64 head, bool overflowed)
{
	i64 tail = rings->cursors[cpu].tail;

	return overflowed && head - tail > (i64)rings->size / 2 ? head - KEPT_AFTER_OVERFLOW : tail;
}

/* `now` must be read before the call. A probe reserves its record and then reads the clock. */
struct drained rings_drain(const struct rings *rings, i64 now, struct event *to, size_t room)
{
	struct drained drained = { .watermark = now };
	i64 heads[rings->cpus];
	bool overflowed = false;
	double waiting = 0, most = room - FEWEST_TAKEN * rings->count;

	for (size_t cpu = 0; cpu < rings->cpus; cpu++) {
		heads[cpu] = head_of(rings, cpu);
		overflowed |= cpu < rings->count && heads[cpu] - rings->cursors[cpu].tail > (i64)rings->size;
	}
	for (size_t cpu = 0; cpu < rings->count; cpu++)
		waiting += MAX(heads[cpu] - first_to_read(rings, cpu, heads[cpu], overflowed), 0);
	drained.more = waiting > most;

	for (size_t cpu = 0; cpu < rings->cpus; cpu++) {
		struct cursor *cursor = &rings->cursors[cpu];
		i64 head = heads[cpu];

		cursor->gap_events = 0;
		if (head == cursor->tail) {
			cursor->complete = now;
		} else if (cpu >= rings->count || head < cursor->tail) {
			*cursor = (struct cursor){ head, now,
						   0,	 cursor->complete,
						   now,	 MAX(head - cursor->tail, 1) };
		} else {
			i64 first = first_to_read(rings, cpu, head, overflowed), wanted = head - first;
			/* A backlog is taken in even steps, so that the CPUs' times stay close and memory
			 * stays small. */
			if (drained.more)
				wanted = MIN(wanted, MAX(FEWEST_TAKEN, (i64)(wanted * most / waiting)));
			drained.events +=
				drain_ring(rings, cpu, first, head, wanted, now, to + drained.events);
		}
		drained.has_gaps |= cursor->gap_events > 0;
		drained.watermark = MIN(drained.watermark, cursor->complete);
	}
	return drained;
}
