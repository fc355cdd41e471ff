/* A window's history: enough of what each thread did to tell, afterwards, what held up one that stalled.
 *
 * `samples` are the runs, waits, blocks and short sleeps on a mutex that are under way at a tick. `sleeps`
 * are the sleeps and blocks of at least some length, whole and with their wakers. When either is full, its
 * tick or that length is doubled and what no longer qualifies is dropped, so a busy host's history is only
 * coarser. */
#include "core.h"

#define FINEST_TICK_NS (1 << 23) /* 8.4 ms, which beats with no timer */
#define SHORTEST_SLEEP_NS (1 << 22)
#define RETRIES_WITHIN_NS MS
#define QUICK_RETRY_NS (10 * MS)
#define LONGEST_PAUSE_NS (50 * MS)
#define COARSEST_NS (1ll << 44)

void history_begin(struct history *history)
{
	history->tick_ns = FINEST_TICK_NS;
	history->shortest_sleep_ns = SHORTEST_SLEEP_NS;
	history->samples.count = history->sleeps.count = 0;
}

static size_t room(const struct core *core)
{
	return core->limits.stays + core->limits.stays / 32 * core->state.cpus.count;
}

static void add_sample(struct core *core, struct stay stay)
{
	struct history *history = &core->sums.history;

	if ((stay.start ^ stay.end) < history->tick_ns)
		return;
	*PUSH(history->samples) = stay;
	while (history->samples.count > room(core) && history->tick_ns < COARSEST_NS) {
		history->tick_ns *= 2;
		KEEP_IF(each, history->samples, (each->start ^ each->end) >= history->tick_ns);
	}
}

static void add_sleep(struct core *core, struct stay stay)
{
	struct history *history = &core->sums.history;

	if (stay.end - stay.start < history->shortest_sleep_ns)
		return;
	*PUSH(history->sleeps) = stay;
	while (history->sleeps.count > room(core) && history->shortest_sleep_ns < COARSEST_NS) {
		history->shortest_sleep_ns *= 2;
		KEEP_IF(each, history->sleeps, each->end - each->start >= history->shortest_sleep_ns);
	}
}

void history_sample(struct core *core, const struct interval *interval)
{
	const struct slice *slice = &core->slice;
	i64 ns = interval->end - interval->start, taken = 0;
	i16 prio = interval->state == RUN ? interval->record->other_prio : interval->record->prio;
	bool is_niced = interval->state != UNKNOWN && prio > NICE_0 && prio != NO_PRIO;

	if (interval->state == RUN)
		taken = slice->timelines.at[interval->cpu].segments.at[interval->link].irq_ns;
	else if (interval->state == WAIT && slice->throttles.count)
		taken = throttles_during(slice, interval);
	add_sample(core, (struct stay){ .start = interval->start,
					.end = interval->end,
					.tid = thread_at(core, interval->slot)->tid,
					.waker = interval->cpu,
					.syscall = interval->record->arg,
					.state = interval->state,
					.streak = is_niced ? prio - NICE_0 : 0,
					.taken = MIN(taken, ns) * 255.0 / ns });
}

/* One that keeps trying at short timeouts must now and then wait for a CPU in between. */
static bool may_pause(const struct retried_sleep *last, i64 ns)
{
	i64 so_far = last->end - last->start;

	return so_far <= QUICK_RETRY_NS * (last->retries + 1ll) && ns <= LONGEST_PAUSE_NS &&
	       4 * (last->paused_ns + ns) <= so_far;
}

static i64 pause_before(const struct retried_sleep *last, const struct stay *stay)
{
	return stay->start - last->end < RETRIES_WITHIN_NS ? 0 : stay->start - last->end;
}

static bool is_retry(const struct retried_sleep *last, u16 key, const struct stay *stay)
{
	i64 pause_ns = pause_before(last, stay);

	return last->key == key && last->tid == stay->tid && (!pause_ns || may_pause(last, pause_ns));
}

/* Makes a sleep begin where the first of its timeouts did. Returns whether it has taken that one's place. */
static bool join_retries(struct core *core, i32 slot, u16 key, struct stay *stay)
{
	struct history *history = &core->sums.history;

	EXTEND(history->retried, slot + 1u);
	struct retried_sleep *last = &history->retried.at[slot];
	i64 paused_ns = 0;
	if (is_retry(last, key, stay)) {
		paused_ns = last->paused_ns + pause_before(last, stay);
		stay->start = last->start;
		stay->retries = last->retries + (last->retries < UINT16_MAX);
	}
	struct stay *kept = last->place < history->sleeps.count ? &history->sleeps.at[last->place] : NULL;
	bool replaces = kept && kept->tid == stay->tid && kept->start == stay->start;
	if (replaces)
		*kept = *stay;
	*last = (struct retried_sleep){ .start = stay->start,
					.end = stay->end,
					.paused_ns = paused_ns,
					.tid = stay->tid,
					.place = replaces ? last->place : history->sleeps.count,
					.key = stay->by_interrupt ? key : 0,
					.retries = stay->retries };
	return replaces;
}

static struct stay sleep_of(const struct core *core, i32 slot, const struct event *began, u8 state, i64 end)
{
	return (struct stay){ .start = began->time,
			      .end = end,
			      .tid = thread_at(core, slot)->tid,
			      .syscall = began->arg,
			      .state = state,
			      .task_state = began->flags,
			      .taken = sleep_kind_of(began),
			      .is_mutex = began->kind == SWITCH && began->group == MUTEX_KEY };
}

/* One that a wake-up has just ended. */
void history_note_sleep(struct core *core, const struct interval *sleep)
{
	const struct event *wakeup = &core->slice.events.at[sleep->link];
	const struct thread_sums *sums = &core->sums.threads.at[sleep->slot];
	struct stay stay = sleep_of(core, sleep->slot, sleep->record, sleep->state, sleep->end);

	if (core->sums.history.tick_ns == INT64_MAX)
		return;
	stay.waker = wakeup->other;
	stay.by_interrupt = wakeup->ref;
	stay.streak = stay.waker && stay.waker == sums->waker ? sums->streak : 0;
	stay.usual_sleep = sums->usual_sleep;
	if (sleep->record->group & TIMED_KEY && join_retries(core, sleep->slot, sleep->record->group, &stay))
		return;
	if (stay.is_mutex && stay.end - stay.start < core->sums.history.shortest_sleep_ns)
		add_sample(core, stay);
	else
		add_sleep(core, stay);
}

/* One that tries a futex again keeps its own start, and has 1 for `retries`. */
static struct stay open_sleep(const struct core *core, const struct thread *thread)
{
	const struct history *history = &core->sums.history;
	size_t slot = thread - core->state.threads.at;
	struct stay stay = sleep_of(core, slot, &thread->record, thread->state, core->state.position);

	if (stay.taken == TIMED_SLEEP && slot < history->retried.count)
		stay.retries = is_retry(&history->retried.at[slot], thread->record.group, &stay);
	return stay;
}

static void export_stays(struct output *out, const char *table, const struct stay *stays, size_t count)
{
	out->table = table;
	void *to = output_column(out, "record", "V32", count * sizeof(*stays));
	if (count)
		memcpy(to, stays, count * sizeof(*stays));
}

/* With the sleeps that go on, and begins the next window's. */
void history_export(struct core *core, struct output *out)
{
	struct history *history = &core->sums.history;

	export_stays(out, "samples", history->samples.at, history->samples.count);
	export_stays(out, "ended_sleeps", history->sleeps.at, history->sleeps.count);
	history->sleeps.count = 0;
	EACH(thread, core->state.threads)
		if (thread->state == SLEEP || thread->state == BLOCKED)
			*PUSH(history->sleeps) = open_sleep(core, thread);
	export_stays(out, "open_sleeps", history->sleeps.at, history->sleeps.count);
	out->table = "history";
	SCALAR(out, "tick_ns", history->tick_ns);
	SCALAR(out, "shortest_sleep_ns", history->shortest_sleep_ns);
	history_begin(history);
}
