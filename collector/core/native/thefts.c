/* Charges each nanosecond of a wait to whatever held the CPU that the thread was queued on. */
#include "thefts.h"

#define EVENTS_FOR_EACH_BUDGET 16384

/* Lays out the turns of a CPU's threads, on a clock that stands still during its interrupts. */
static void prepare(struct slice *slice, struct timeline *timeline)
{
	i64 taken = 0;

	EACH(turn, timeline->interrupts) {
		turn->before_ns = taken;
		taken += turn->end - turn->start;
	}
	*PUSH(timeline->interrupts) =
		(struct turn){ .start = INT64_MAX, .end = INT64_MAX, .before_ns = taken };
	timeline->first_segment = timeline->first_interrupt = timeline->threads.count = 0;
	RESERVE(timeline->segments, timeline->segments.count + FEW_TURNS);
	for (size_t beyond = 0; beyond < FEW_TURNS; beyond++)
		LAST(timeline->segments)[1 + beyond].start = INT64_MAX;
	RESERVE(timeline->threads, timeline->segments.count);
	timeline->threads.count = timeline->segments.count;
	taken = 0;
	for (size_t at = 0; at < timeline->segments.count; at++) {
		const struct segment *segment = &timeline->segments.at[at];
		i64 start = segment->start - taken;

		taken += segment->irq_ns;
		timeline->threads.at[at] = (struct turn){ start, segment_end(slice, timeline, at) - taken, 0,
							  thief_of(segment), at > 0 };
	}
}

static inline void pair(struct core *core, const turns *turns, const struct wait *wait, u32 low, u32 high)
{
	for (u32 at = low; at < high; at++) {
		const struct turn *turn = &turns->at[at];
		i64 ns = MIN(wait->end, turn->end) - MAX(wait->start, turn->start);

		add_theft(core, wait->victim, turn->thief, ns,
			  turn->first | (wait->fresh & (at == wait->low)));
	}
}

static inline void share(struct core *core, const turns *turns, const struct wait *wait)
{
	if (wait->high - wait->low <= FEW_TURNS)
		pair(core, turns, wait, wait->low, wait->high);
	else
		*PUSH(core->long_waits) = *wait;
}

static void charge(struct core *core, const struct interval *interval, i64 start, i64 end, bool fresh)
{
	if (start >= end)
		return;
	if (RARELY(interval->cpu == NO_CPU)) {
		add_theft(core, interval->slot, THIEF(THIEF_UNKNOWN, 0), end - start, fresh);
		return;
	}
	struct timeline *timeline = &core->slice.timelines.at[interval->cpu];
	struct wait wait = { .key = interval->cpu << 1 | 1,
			     .start = start,
			     .end = end,
			     .victim = interval->slot,
			     .fresh = fresh };

	wait.low = FIRST_ABOVE(timeline->interrupts, end, timeline->first_interrupt, start);
	wait.high = FIRST_ABOVE(timeline->interrupts, start, wait.low, end - 1);
	const struct turn *first = &timeline->interrupts.at[wait.low],
			  *next = &timeline->interrupts.at[wait.high];
	i64 taken_by_start = first->before_ns, taken_by_end = next->before_ns;
	if (first < next) {
		share(core, &timeline->interrupts, &wait);
		taken_by_start += MAX(start - first->start, 0);
		taken_by_end -= MAX(next[-1].end - end, 0);
	}
	wait.key--;
	wait.low = FIRST_ABOVE(timeline->segments, start, timeline->first_segment, start) - 1;
	wait.high = FIRST_ABOVE(timeline->segments, start, wait.low + 1, end - 1);
	wait.start -= taken_by_start;
	wait.end -= taken_by_end;
	share(core, &timeline->threads, &wait);
}

static void charge_between_throttles(struct core *core, const struct interval *interval, bool fresh)
{
	const struct slice *slice = &core->slice;
	u32 queue = (u32)interval->cpu << 16 | interval->record->group, entered = 0;
	const struct throttle *throttle =
		&slice->throttles.at[throttles_after(slice, queue, interval->start)];
	bool just_lifted = throttle > slice->throttles.at && throttle[-1].queue == queue &&
			   throttle[-1].end == interval->start;
	i64 from = interval->start, held = 0;

	for (; throttle <= LAST(slice->throttles) && throttle->queue == queue &&
	       throttle->start < interval->end;
	     throttle++) {
		i64 until = MIN(throttle->end, interval->end);

		charge(core, interval, from, throttle->start, fresh || just_lifted);
		held += until - MAX(throttle->start, from);
		entered += fresh || !throttle->carried; /* or an earlier slice has counted it */
		from = until;
		just_lifted = true;
	}
	charge(core, interval, from, interval->end, fresh || just_lifted);
	if (held)
		add_theft(core, interval->slot, THIEF(THIEF_THROTTLED, 0), held, entered);
}

/* The most turns that a wait may overlap and still be paired with each, within the slice's budget. */
static size_t most_paired(const struct core *core)
{
	size_t budget = core->limits.exact_pairs * MAX(1, core->slice.events.count / EVENTS_FOR_EACH_BUDGET),
	       pairs[32] = { 0 };

	EACH(wait, core->long_waits)
		pairs[31 - __builtin_clz(wait->high - wait->low)] += wait->high - wait->low;
	for (u32 power = 0; power < LENGTH(pairs); power++) {
		if (pairs[power] > budget)
			return (1ull << power) - 1;
		budget -= pairs[power];
	}
	return SIZE_MAX;
}

static const turns *turns_of(const struct core *core, const struct wait *wait)
{
	const struct timeline *timeline = &core->slice.timelines.at[wait->key >> 1];

	return wait->key & 1 ? &timeline->interrupts : &timeline->threads;
}

/* Charges the waits that were put off. */
void thefts_finish(struct core *core)
{
	size_t most = most_paired(core);

	EACH(wait, core->long_waits) {
		const turns *turns = turns_of(core, wait);

		if (wait->high - wait->low <= most) {
			pair(core, turns, wait, wait->low, wait->high);
			wait->high = wait->low;
			continue;
		}
		/* The turns in between lie wholly inside it. */
		pair(core, turns, wait, wait->low, wait->low + 1);
		pair(core, turns, wait, wait->high - 1, wait->high);
		wait->low++;
		wait->high--;
	}
	KEEP_IF(wait, core->long_waits, wait->high > wait->low);
	SORT(core->long_waits, by_key);
	for (size_t first = 0, end; first < core->long_waits.count; first = end) {
		const struct wait *wait = &core->long_waits.at[first];

		for (end = first + 1;
		     end < core->long_waits.count && core->long_waits.at[end].key == wait->key;)
			end++;
		crowd_charge(core, turns_of(core, wait), wait, end - first);
	}
	core->long_waits.count = 0;
}

/* For a wait that `charge_plain` has passed over. */
void thefts_charge(struct core *core, const struct interval *wait)
{
	if (!core->slice.throttles.count)
		charge(core, wait, wait->start, wait->end, wait->began != BY_NOTHING);
	else if (wait->end > wait->start)
		charge_between_throttles(core, wait, wait->began != BY_NOTHING);
}

void thefts_begin(struct core *core)
{
	EACH(timeline, core->slice.timelines)
		prepare(&core->slice, timeline);
}
