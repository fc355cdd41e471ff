/* What each thread was doing. An interval whose end contradicts its beginning is unknown. */
#include "core.h"

#define PREFETCH_AHEAD 36

static const u8 STATE_AFTER[TASK_X + 1] = { WAIT, SLEEP, BLOCKED, SLEEP, SLEEP, SLEEP, SLEEP, DEAD };
static const u8 CAUSE_OF_LEAVING[TASK_X + 1] = { BY_PREEMPT, BY_SWITCH, BY_SWITCH, BY_SWITCH,
						 BY_SWITCH,  BY_SWITCH, BY_SWITCH, BY_EXIT };

/* Room for every interval is made beforehand, so pointers to them hold. The caller fills in the rest. */
static inline struct interval *append(struct slice *slice, struct thread *thread, i32 slot)
{
	u32 index = slice->intervals.count++;
	struct interval *interval = &slice->intervals.at[index];

	thread->open = index + 1;
	if (thread->may_have_stack)
		slice->off_cpu.at[slice->off_cpu.count++] = index;
	*interval = (struct interval){ .end = slice->cut.end, .slot = slot };
	return interval;
}

/* A sleeper is left out of slices until it has an event, and then catches up with an interval that starts
 * earlier. */
static inline struct interval *carry_in(struct slice *slice, struct thread *thread, i32 slot)
{
	thread->may_have_stack = thread->in_span || thread->state == BLOCKED;
	struct interval *interval = append(slice, thread, slot);

	interval->start = MAX(thread->since, slice->cut.window_start);
	interval->record = &thread->record;
	interval->cpu = thread->cpu;
	interval->state = thread->state;
	interval->carried = true;
	if (thread->state == RUN && slice->timelines.at[thread->cpu].segments.at[0].holder != slot)
		interval->state = UNKNOWN;
	slice->touched.at[slice->touched.count++] = slot;
	return interval;
}

static inline struct interval *open_interval(struct slice *slice, struct thread *thread, i32 slot)
{
	return thread->open ? &slice->intervals.at[thread->open - 1] : carry_in(slice, thread, slot);
}

static inline struct interval *begin(struct slice *slice, struct thread *thread, struct interval *open,
				     const struct event *event, u16 cpu, u8 state, u8 cause)
{
	if (RARELY(open->state == UNSEEN))
		thread->first_seen = event->time;
	open->end = event->time;
	open->ended = cause;
	struct interval *interval = append(slice, thread, open->slot);
	interval->start = event->time;
	interval->record = event;
	interval->cpu = cpu;
	interval->state = state;
	interval->began = cause;
	return interval;
}

static void disbelieve(struct slice *slice, struct interval *interval)
{
	if (interval->state >= DEAD)
		return;
	if (interval->state == RUN)
		slice->timelines.at[interval->cpu].segments.at[interval->link].holder = NOBODY;
	interval->state = UNKNOWN;
	/* A migration is no sign that a wait went on until then: a sleeper moves as it is woken. */
	while (interval->began == BY_MIGRATE) {
		interval = &slice->intervals.at[interval->link];
		interval->state = UNKNOWN;
	}
}

/* A false run is always counted. Anything else may have been counted from the CPU's side, or be part of a
 * gap. */
static void contradict(struct core *core, struct interval *open, bool counts)
{
	core->sums.counts.unreported +=
		open->state == RUN || (counts && open->state < DEAD && !core->slice.has_gap);
	disbelieve(&core->slice, open);
}

static inline void leave_cpu(struct core *core, const struct event *event, i32 slot)
{
	struct slice *slice = &core->slice;
	struct thread *thread = thread_at(core, slot);
	struct interval *open = open_interval(slice, thread, slot);

	thread->heard = SWITCH_REPORTED;
	thread->doubted = false;
	thread->may_have_stack |= event->ref || event->flags == TASK_D;
	if (RARELY(open->state != RUN || open->cpu != event->cpu))
		contradict(core, open, false);
	begin(slice, thread, open, event, event->cpu, STATE_AFTER[event->flags],
	      CAUSE_OF_LEAVING[event->flags])
		->left_cpu = true;
}

static inline void take_cpu(struct core *core, const struct event *event, const struct actors *actors)
{
	struct slice *slice = &core->slice;
	struct thread *thread = thread_at(core, actors->other);
	struct interval *open = open_interval(slice, thread, actors->other);
	bool switched = event->kind == SWITCH;

	if (RARELY(!switched || open->state != WAIT))
		contradict(core, open, switched && open->state >= BLOCKED);
	else if (RARELY(thread->heard == NEVER_HEARD) && checks_doubt_wait(core, open, event->time))
		contradict(core, open, true);
	/* Still a wait, but a migration went unreported, so it is not known behind whom. */
	if (RARELY(switched && open->cpu != event->cpu))
		open->cpu = NO_CPU;
	u8 state = actors->disowned ? UNKNOWN : RUN;
	begin(slice, thread, open, event, event->cpu, state, switched ? BY_SWITCH : BY_NOTHING)->link =
		actors->segment;
}

static inline void wake(struct core *core, const struct event *event, i32 slot)
{
	struct thread *thread = thread_at(core, slot);

	if (RARELY(thread->doubted)) {
		core->sums.counts.unreported++;
		return;
	}
	struct interval *open = open_interval(&core->slice, thread, slot);
	if (open->state == RUN || open->state == WAIT)
		return;
	if (open->state != UNKNOWN)
		open->link = event - core->slice.events.at;
	begin(&core->slice, thread, open, event, event->arg, WAIT, event->flags & NEW ? BY_FORK : BY_WAKEUP);
}

static void migrate(struct core *core, const struct event *event, i32 slot)
{
	struct slice *slice = &core->slice;
	struct thread *thread = thread_at(core, slot);
	struct interval *open = open_interval(slice, thread, slot);

	if (!slice->replayed)
		core->sums.threads.at[slot].migrations++;
	if (open->state != WAIT)
		return;
	struct interval *moved = begin(slice, thread, open, event, event->arg, WAIT, BY_MIGRATE);
	moved->record = open->record;
	moved->link = open - slice->intervals.at;
}

/* The census speaks only of threads whose state is not known. Doubt ends if it finds no switch was missed. */
static void find(struct core *core, const struct event *event, i32 slot)
{
	struct thread *thread = thread_at(core, slot);

	thread->doubted &= thread->heard == SWITCHES_COUNTED && thread->switches != event->other;
	thread->heard = SWITCHES_COUNTED;
	thread->switches = event->other;
	if (thread->doubted)
		return;
	struct interval *open = open_interval(&core->slice, thread, slot);
	thread->may_have_stack |= event->flags == TASK_D;
	if (open->state == UNKNOWN || open->state == UNSEEN)
		begin(&core->slice, thread, open, event, event->cpu, STATE_AFTER[event->flags], BY_NOTHING);
}

static void follow_unusual(struct core *core, const struct event *event, const struct actors *actors)
{
	struct slice *slice = &core->slice;
	i32 slot = event->kind == IDENTITY ? actors->other : actors->subject;
	struct thread *thread = thread_at(core, slot);

	if (slot == IDLE)
		return;
	if (event->kind == MIGRATE) {
		migrate(core, event, slot);
	} else if (event->kind == FOUND) {
		find(core, event, slot);
	} else if (event->kind == FORGET) {
		begin(slice, thread, open_interval(slice, thread, slot), event, event->cpu, UNKNOWN,
		      BY_NOTHING);
	} else if (event->kind == IDENTITY) { /* its tid has been given away, so its exit was lost */
		struct interval *open = open_interval(slice, thread, slot);
		contradict(core, open, open->state != UNKNOWN);
		begin(slice, thread, open, event, event->cpu, DEAD, BY_NOTHING);
	} else if (event->kind == STACK_READ && thread->open) {
		ROW(slice->readings, thread->open - 1)->event = event;
	}
}

static bool is_awake(u8 state)
{
	return state >= RUN && state <= BLOCKED;
}

/* The threads that the slice must cut at its end even if they have no event in it. */
static void carry_in_unfinished(struct core *core)
{
	struct slice *slice = &core->slice;

	EACH(slot, core->state.awake)
		if (is_awake(thread_at(core, *slot)->state))
			open_interval(slice, thread_at(core, *slot), *slot);
	if (!slice->cut.closes_window && !slice->cut.wakes_sleepers)
		return;
	EACH(thread, core->state.threads)
		if (thread->state == UNKNOWN ||
		    (thread->state == SLEEP && (thread->active || slice->cut.wakes_sleepers)))
			open_interval(slice, thread, thread - core->state.threads.at);
}

void states_follow(struct core *core)
{
	struct slice *slice = &core->slice;
	size_t count = slice->events.count;
	bool is_large = core->state.threads.count > CACHED_THREADS;

	slice->intervals.count = slice->touched.count = slice->off_cpu.count = 0;
	RESERVE(slice->off_cpu, core->state.threads.count + 2 * count);
	RESERVE(slice->intervals, core->state.threads.count + 2 * count);
	RESERVE(slice->touched, core->state.threads.count);
	CLEAR(slice->readings);
	carry_in_unfinished(core);
	for (size_t index = 0; index < count; index++) {
		const struct event *event = &slice->events.at[index];
		const struct actors *actors = &slice->actors.at[index];

		if (is_large && index + PREFETCH_AHEAD < count) {
			__builtin_prefetch(thread_at(core, actors[PREFETCH_AHEAD].subject), 1);
			u32 open = thread_at(core, actors[PREFETCH_AHEAD / 3].subject)->open;
			__builtin_prefetch(&slice->intervals.at[open - !!open].slot, 1);
		}
		if (event->kind <= RUNNING) {
			if (event->kind == SWITCH && actors->subject != IDLE)
				leave_cpu(core, event, actors->subject);
			if (actors->segment && actors->other > IDLE)
				take_cpu(core, event, actors);
		} else if (event->kind == WAKEUP) {
			if (actors->subject != IDLE)
				wake(core, event, actors->subject);
		} else if (actors->subject != IDLE) {
			follow_unusual(core, event, actors);
		}
	}
	/* A CPU in a gap may have woken or pulled any thread that is off the others. */
	if (slice->has_gap)
		EACH(interval, slice->intervals)
			if (interval->state > RUN && interval->state < DEAD)
				interval->state = UNKNOWN;
}

/* Makes the open stays that the kernel did not confirm unknown. */
void states_refute(struct core *core)
{
	EACH(slot, core->slice.refuted) {
		if (*slot >= core->state.threads.count || !thread_at(core, *slot)->open)
			continue;
		struct thread *thread = thread_at(core, *slot);
		thread->doubted = true;
		core->sums.counts.unreported++;
		disbelieve(&core->slice, &core->slice.intervals.at[thread->open - 1]);
	}
}

static const struct interval *last_interval(const struct core *core, i32 slot)
{
	return &core->slice.intervals.at[thread_at(core, slot)->open - 1];
}

/* Intervals' records are of no use afterwards. */
void states_carry(struct core *core)
{
	struct slice *slice = &core->slice;

	core->state.awake.count = 0;
	EACH(slot, slice->touched) {
		struct thread *thread = thread_at(core, *slot);
		const struct interval *last = last_interval(core, *slot);

		if (LAST(slice->touched) - slot > PREFETCH_AHEAD) { /* each of these leads to the next */
			__builtin_prefetch(thread_at(core, slot[PREFETCH_AHEAD]), 1);
			__builtin_prefetch(last_interval(core, slot[PREFETCH_AHEAD * 2 / 3]));
			__builtin_prefetch(last_interval(core, slot[PREFETCH_AHEAD / 3])->record);
		}
		thread->open = 0;
		thread->state = last->state;
		thread->cpu = last->cpu;
		thread->since = last->state == DEAD ? last->start : slice->cut.end;
		thread->active |= last->state != UNSEEN;
		thread->record = *last->record;
		if (thread->record.kind == IDENTITY) /* the event that ended it is not its own */
			thread->record.arg = SYSCALL_NONE;
		if (is_awake(last->state))
			*PUSH(core->state.awake) = *slot;
	}
}
