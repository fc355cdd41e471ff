/* Pairs interrupts' entries with their exits, and gives nested time to the innermost. */
#include "core.h"

void interrupts_forget(struct state *state, u32 cpu)
{
	memset(state->cpus.at[cpu].inside, 0, sizeof(state->cpus.at[cpu].inside));
	KEEP_IF(softirq, state->suspended, softirq->cpu != cpu);
}

static struct span *enter(struct timeline *timeline, u32 source, i64 time)
{
	struct span *span = PUSH(timeline->spans);

	timeline->segment = FIRST_ABOVE(timeline->segments, start, timeline->segment, time) - 1;
	*span = (struct span){
		.start = time, .entered = time, .source = source, .segment = timeline->segment
	};
	timeline->open[source >> LAYER_SHIFT] = timeline->spans.count;
	return span;
}

/* Within one layer interrupts do not nest, so its next event ends the open one. `exit` is that, if it is an
 * exit. Returns the span if nothing has ended it. */
static struct span *leave(struct slice *slice, struct timeline *timeline, u32 layer, i64 time,
			  const struct event *exit)
{
	if (!timeline->open[layer])
		return NULL;
	struct span *span = &timeline->spans.at[timeline->open[layer] - 1];
	i64 stay_ends = segment_end(slice, timeline, span->segment);
	bool cut = stay_ends < time; /* no span outlasts the stay on the CPU in which it began */

	timeline->open[layer] = 0;
	span->end = MIN(time, stay_ends);
	span->ended = cut || (exit && exit->ref == span->source);
	span->handled = cut || (exit && exit->flags);
	return span->ended ? NULL : span;
}

static void follow_interrupt(struct core *core, struct timeline *timeline, const struct event *event)
{
	u32 layer = event->ref >> LAYER_SHIFT;
	struct span *unmatched =
		leave(&core->slice, timeline, layer, event->time, event->kind == IRQ_EXIT ? event : NULL);

	if (RARELY(unmatched)) {
		unmatched->unsound = true;
		core->sums.counts.irq_unreported++;
	}
	if (event->kind == IRQ_ENTER)
		enter(timeline, event->ref, event->time);
	if (layer == SOFTIRQ)
		timeline->in_softirq = event->kind == IRQ_ENTER;
}

/* A softirq that is switched out has a span for each stay on the CPU. Only the last is `handled`. */
static void follow_switch(struct core *core, struct timeline *timeline, const struct event *event,
			  u32 segment)
{
	struct state *state = &core->state;
	const struct segment *next = &timeline->segments.at[segment], *left = next - 1;

	if (timeline->in_softirq && left->holder > IDLE && next->switched && next->task_state != TASK_X) {
		u32 number = timeline->open[SOFTIRQ];
		struct event exit = { .ref = timeline->spans.at[number - 1].source };

		leave(&core->slice, timeline, SOFTIRQ, event->time, &exit);
		KEEP_IF(softirq, state->suspended, softirq->slot != left->holder);
		*PUSH(state->suspended) =
			(struct suspended_softirq){ left->holder, exit.ref, event->cpu, number, 0 };
	}
	timeline->in_softirq = false;
	if (next->holder == NOBODY) { /* it may resume and end unseen */
		KEEP_IF(softirq, state->suspended, softirq->cpu != event->cpu);
		return;
	}
	EACH(softirq, state->suspended) {
		if (softirq->slot != next->holder || softirq->cpu != event->cpu) /* none migrates */
			continue;
		struct event entry = { .time = event->time, .kind = IRQ_ENTER, .ref = softirq->source };
		follow_interrupt(core, timeline, &entry);
		LAST(timeline->spans)->earlier_part = softirq->span;
		LAST(timeline->spans)->parts_ns = softirq->parts_ns;
	}
	KEEP_IF(softirq, state->suspended, softirq->slot != next->holder);
}

static void begin_spans(struct slice *slice, struct timeline *timeline, const struct cpu *cpu)
{
	timeline->spans.count = timeline->interrupts.count = timeline->segment = 0;
	timeline->in_softirq = cpu->inside[SOFTIRQ].source;
	for (u32 layer = SOFTIRQ; layer < LAYERS; layer++) {
		const struct open_interrupt *open = &cpu->inside[layer];

		if (!open->source)
			continue;
		struct span *span = enter(timeline, open->source, slice->start);
		span->entered = open->entered;
		span->earlier_ns = open->own_ns;
		span->parts_ns = open->parts_ns;
	}
}

static i64 whole_ns(const struct span *span)
{
	return span->parts_ns + span->earlier_ns + span->own_ns;
}

/* Gives the time from `now` to `until` to the highest layer that is under way at each moment. */
static void give_turns(struct timeline *timeline, struct span *inside[LAYERS], i64 now, i64 until)
{
	for (u32 layer = LAYERS - 1; layer && now < until; layer--) {
		struct span *span = inside[layer];

		if (!span || span->end <= now)
			continue;
		i64 end = MIN(span->end, until);
		if (span->steals) {
			*PUSH(timeline->interrupts) =
				(struct turn){ now, end, 0, THIEF(THIEF_INTERRUPT, span->source),
					       !whole_ns(span) };
			timeline->segments.at[span->segment].irq_ns += end - now;
		}
		span->own_ns += end - now;
		now = end;
	}
}

static void share_time(struct core *core, struct timeline *timeline)
{
	struct span *inside[LAYERS] = { 0 };
	i64 now = core->slice.start;

	EACH(span, timeline->spans) {
		u32 layer = span->source >> LAYER_SHIFT;
		i32 holder = timeline->segments.at[span->segment].holder;

		if (span->unsound)
			continue;
		give_turns(timeline, inside, now, span->start);
		now = span->start;
		span->steals = layer != SOFTIRQ || holder <= IDLE || !thread_at(core, holder)->ksoftirqd;
		if (span->earlier_part)
			span->parts_ns = whole_ns(&timeline->spans.at[span->earlier_part - 1]);
		inside[layer] = span;
	}
	give_turns(timeline, inside, now, core->slice.cut.end);
}

static void finish_spans(struct core *core, struct timeline *timeline, struct cpu *cpu)
{
	struct span *going_on[LAYERS];

	for (u32 layer = SOFTIRQ; layer < LAYERS; layer++)
		going_on[layer] = leave(&core->slice, timeline, layer, core->slice.cut.end, NULL);
	share_time(core, timeline);
	for (u32 layer = SOFTIRQ; layer < LAYERS; layer++) {
		const struct span *span = going_on[layer];

		cpu->inside[layer].source = 0;
		if (span)
			cpu->inside[layer] =
				(struct open_interrupt){ span->source, span->entered,
							 span->earlier_ns + span->own_ns, span->parts_ns };
	}
}

void interrupts_follow(struct core *core)
{
	struct slice *slice = &core->slice;
	struct state *state = &core->state;

	for (u32 cpu = 0; cpu < state->cpus.count; cpu++)
		begin_spans(slice, &slice->timelines.at[cpu], &state->cpus.at[cpu]);
	EACH(index, slice->marks) {
		const struct event *event = &slice->events.at[*index];

		if (event->kind <= RUNNING)
			follow_switch(core, &slice->timelines.at[event->cpu], event,
				      slice->actors.at[*index].segment);
		else
			follow_interrupt(core, &slice->timelines.at[event->cpu], event);
	}
	for (u32 cpu = 0; cpu < state->cpus.count; cpu++)
		finish_spans(core, &slice->timelines.at[cpu], &state->cpus.at[cpu]);
	EACH(softirq, state->suspended) {
		if (softirq->span)
			softirq->parts_ns =
				whole_ns(&slice->timelines.at[softirq->cpu].spans.at[softirq->span - 1]);
		softirq->span = 0;
	}
}
