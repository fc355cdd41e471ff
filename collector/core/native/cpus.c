/* Who held each CPU. A stay counts only if the CPU's next event agrees with it. */
#include "core.h"

void cpus_include(struct state *state, size_t count)
{
	while (state->cpus.count < count)
		*PUSH(state->cpus) = (struct cpu){ .holder = NOBODY };
}

static void disown(struct core *core, struct timeline *timeline)
{
	struct segment *segment = LAST(timeline->segments);

	core->sums.counts.unreported += segment->holder != NOBODY;
	segment->holder = NOBODY;
	if (timeline->entry)
		core->slice.actors.at[timeline->entry - 1].disowned = true;
}

/* Whether a RUNNING event says anything new. If so, it may contradict the stay before. */
static bool follow_sighting(struct core *core, struct timeline *timeline, const struct event *event, i32 seen)
{
	i32 holder = LAST(timeline->segments)->holder;

	if (seen == holder || (event->flags & IF_UNKNOWN && (timeline->told || holder != NOBODY)))
		return false;
	if (seen != NOBODY) /* a trace that loses sight of a CPU casts no doubt on it */
		disown(core, timeline);
	return true;
}

static void begin_timelines(struct core *core)
{
	struct slice *slice = &core->slice;

	EXTEND(slice->timelines, core->state.cpus.count);
	EACH(timeline, slice->timelines) {
		const struct cpu *cpu = &core->state.cpus.at[timeline - slice->timelines.at];

		timeline->segments.count = 0;
		*PUSH(timeline->segments) = (struct segment){ .start = slice->start, .holder = cpu->holder };
		timeline->in_softirq = cpu->inside[SOFTIRQ].source;
		timeline->told = false;
		timeline->entry = 0;
	}
}

/* Cuts each CPU's time into segments, and lists the events that the interrupts depend on. */
void cpus_follow(struct core *core)
{
	struct slice *slice = &core->slice;
	bool may_resume = core->state.suspended.count;

	begin_timelines(core);
	slice->marks.count = 0;
	for (u32 index = 0; index < slice->events.count; index++) {
		const struct event *event = &slice->events.at[index];
		struct timeline *timeline = &slice->timelines.at[event->cpu];
		struct actors *actors = &slice->actors.at[index];

		if (event->kind > RUNNING) {
			if (event->kind != IRQ_ENTER && event->kind != IRQ_EXIT)
				continue;
			*PUSH(slice->marks) = index;
			if (event->ref >> LAYER_SHIFT == SOFTIRQ)
				timeline->in_softirq = event->kind == IRQ_ENTER;
			continue;
		}
		bool switched = event->kind == SWITCH;
		bool changes = switched || follow_sighting(core, timeline, event, actors->other);
		timeline->told = true;
		if (!changes)
			continue;
		if (RARELY(switched && LAST(timeline->segments)->holder != actors->subject))
			disown(core, timeline);
		__builtin_prefetch((char *)LAST(timeline->segments) + 2 * CACHE_LINE, 1);
		actors->segment = timeline->segments.count;
		timeline->entry = index + 1;
		*PUSH(timeline->segments) =
			(struct segment){ event->time, 0, actors->other, event->flags, switched };
		if (RARELY(may_resume |= timeline->in_softirq))
			*PUSH(slice->marks) = index;
	}
}

static void find_contradicted(struct core *core)
{
	struct slice *slice = &core->slice;
	size_t untold = slice->timelines.count, count = MIN(slice->later.count, slice->cut.look_ahead);

	EACH(timeline, slice->timelines)
		timeline->told = false;
	for (const struct event *event = slice->later.at; untold && count--; event++) {
		if (event->time >= slice->cut.look_until ||
		    event->kind == SWAP_TIDS) /* tids then mean others */
			return;
		struct timeline *timeline = &slice->timelines.at[event->cpu];
		if (timeline->told || !(event->kind == SWITCH || (event->kind == RUNNING && !event->flags)))
			continue;
		timeline->told = true;
		untold--;
		i32 holder = LAST(timeline->segments)->holder;
		if (holder != NOBODY &&
		    thread_at(core, holder)->tid != (event->kind == SWITCH ? event->tid : event->other))
			*PUSH(slice->disowned) = event->cpu;
	}
}

/* Holds each CPU's open stay against the events that have already arrived from beyond the slice. */
void cpus_look_ahead(struct core *core)
{
	if (!core->slice.replayed)
		find_contradicted(core);
	EACH(cpu, core->slice.disowned)
		disown(core, &core->slice.timelines.at[*cpu]);
}

void cpus_carry(struct core *core)
{
	EACH(cpu, core->state.cpus)
		cpu->holder = LAST(core->slice.timelines.at[cpu - core->state.cpus.at].segments)->holder;
}
