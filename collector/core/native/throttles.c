/* When a cgroup's quota held its threads off a CPU. */
#include "core.h"

void throttles_forget(struct state *state, u32 cpu)
{
	KEEP_IF(queue, state->throttled, *queue >> 16 != cpu);
}

static int by_queue_and_time(const void *a, const void *b)
{
	const struct throttle *first = a, *second = b;

	if (first->queue != second->queue)
		return first->queue > second->queue ? 1 : -1;
	if (first->start != second->start)
		return first->start > second->start ? 1 : -1;
	return (first->end > second->end) - (first->end < second->end);
}

void throttles_follow(struct core *core)
{
	struct slice *slice = &core->slice;
	struct map open = { 0 }; /* each queue's throttle, from 1 */

	slice->throttles.count = 0;
	EACH(queue, core->state.throttled) {
		*PUSH(slice->throttles) = (struct throttle){ slice->start, slice->cut.end, *queue, true };
		map_set(&open, *queue, slice->throttles.count);
	}
	EACH(index, slice->throttle_events) {
		const struct event *event = &slice->events.at[*index];
		u32 queue = (u32)event->arg << 16 | event->group, number = map_get(&open, queue);

		if (event->flags && !number) {
			*PUSH(slice->throttles) =
				(struct throttle){ event->time, slice->cut.end, queue, false };
			map_set(&open, queue, slice->throttles.count);
		} else if (!event->flags && number) {
			slice->throttles.at[number - 1].end = event->time;
			map_remove(&open, queue);
		}
	}
	map_free(&open);
	core->state.throttled.count = 0;
	EACH(throttle, slice->throttles)
		if (throttle->end == slice->cut.end)
			*PUSH(core->state.throttled) = throttle->queue;
	KEEP_IF(throttle, slice->throttles, throttle->end > throttle->start || throttle->carried);
	SORT(slice->throttles, by_queue_and_time);
}

/* The index of the queue's first throttle that ends after this time, or of where one would be. */
size_t throttles_after(const struct slice *slice, u32 queue, i64 time)
{
	size_t low = 0, high = slice->throttles.count;

	while (low < high) {
		const struct throttle *middle = &slice->throttles.at[(low + high) / 2];

		if (middle->queue < queue || (middle->queue == queue && middle->end <= time))
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return low;
}

i64 throttles_during(const struct slice *slice, const struct interval *wait)
{
	u32 queue = (u32)wait->cpu << 16 | wait->record->group;
	i64 ns = 0;

	for (size_t at = throttles_after(slice, queue, wait->start); at < slice->throttles.count; at++) {
		const struct throttle *throttle = &slice->throttles.at[at];

		if (throttle->queue != queue || throttle->start >= wait->end)
			break;
		ns += MIN(throttle->end, wait->end) - MAX(throttle->start, wait->start);
	}
	return ns;
}
