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

/* What only the reader can know to be false. */
static inline bool is_false(const struct event *event, i64 now)
{
	static const bool NOT_A_PROBES[256] = {
		[FOUND] = 1, [FORGET] = 1, [CHECK] = 1, [STACK_READ] = 1, [WORK_ANSWER] = 1
	};

	return NOT_A_PROBES[event->kind] || event->time > now + FUTURE_NS;
}

/* Up to the first record that is still being written. Returns how many it read, which made `*made` events.
 * A damaged record becomes an event of no kind, which the core counts. */
static size_t copy(const struct rings *rings, size_t cpu, i64 first, size_t wanted, i64 now, struct event *to,
		   size_t *made)
{
	const struct event *ring = rings->records + cpu * rings->size;
	struct cursor *cursor = &rings->cursors[cpu];
	struct event *next = to;
	size_t mask = rings->size - 1, read = 0;
	u32 shift = __builtin_ctzll(rings->size);
	u64 waking = UINT64_MAX; /* after a WAKING, the tid and kind of its WAKEUP */
	bool first_is_stuck =
		first == cursor->tail && cursor->stuck_since && now - cursor->stuck_since > STUCK_AFTER_NS;

	for (; read < wanted; read++) {
		u64 sequence = first + read;
		const struct event *record = &ring[sequence & mask];
		bool finished =
			__atomic_load_n(&record->cpu, __ATOMIC_ACQUIRE) == (u16)((sequence >> shift) + 1);

		if (RARELY(!finished) || RARELY(is_false(record, now))) {
			if (!finished && (read || !first_is_stuck))
				break;
			*next = (struct event){ .time = next > to ? next[-1].time : cursor->complete };
			next++;
			waking = UINT64_MAX;
			continue;
		}
		/* Before Linux 6.5 every wake-up has a WAKING, mostly just before it. This spares later
		 * steps. */
		u64 who = (u64)record->tid << 8 | record->kind;
		bool joins = who == waking;
		next -= joins;
		u64 waker = (joins ? next : record)->wide[0];
		*next = *record;
		next->wide[0] = waker;
		next->flags |= joins * JOINED;
		next++->cpu = cpu;
		waking = (u8)who == WAKING ? who - WAKING + WAKEUP : UINT64_MAX;
	}
	if (read || !cursor->stuck_since)
		cursor->stuck_since = read < wanted ? now : 0;
	*made = next - to;
	return read;
}

static size_t drain_ring(const struct rings *rings, size_t cpu, i64 first, i64 head, size_t wanted, i64 now,
			 struct event *to)
{
	struct cursor *cursor = &rings->cursors[cpu];
	size_t made;
	i64 read = copy(rings, cpu, first, wanted, now, to, &made), count = made;

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (!read || head_of(rings, cpu) - (i64)rings->size > first)
		return 0; /* some were overwritten meanwhile, so the next drain starts afresh from the same
			     tail */
	if (first > cursor->tail) {
		cursor->gap_start = cursor->complete;
		cursor->gap_end = MAX(to->time, cursor->complete);
		cursor->gap_events = first - cursor->tail;
	}
	cursor->tail = first + read;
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
			cursor->complete = MAX(cursor->complete, now);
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
