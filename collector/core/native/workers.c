/* The sleeps of threads that may be the workers of a pool. Python decides later which were waits for work.
 *
 * Short sleeps of one kind that follow each other closely are kept as one span, so a busy worker needs few.
 * A process that has no known pool is followed only a little way into each window: far enough for a pool
 * that is found later, unless it was very busy. */
#include "core.h"

#define SHORT_NS (16 * MS)
#define MOST_SPANS (1 << 16)
#define TRIAL_SLEEPS (1 << 13) /* for each thread of such a process */
#define ALL_TRIAL_SLEEPS (1 << 16)
#define TRIAL_SPANS (1 << 13)

static struct follower *follower_of(struct core *core, i32 slot)
{
	EXTEND(core->sums.workers.followers, slot + 1u);
	return &core->sums.workers.followers.at[slot];
}

static bool is_followed(struct core *core, const struct interval *interval)
{
	struct workers *workers = &core->sums.workers;
	const struct thread *thread = thread_at(core, interval->slot);

	if (workers->is_on && !thread->kernel && thread->pid && thread->pid != thread->tid) {
		if (workers->spans.count < MOST_SPANS && map_get(&workers->processes, thread->pid))
			return true;
		if (workers->spans.count < TRIAL_SPANS && workers->trial_sleeps < ALL_TRIAL_SLEEPS &&
		    follower_of(core, interval->slot)->sleeps++ < TRIAL_SLEEPS)
			return ++workers->trial_sleeps;
		*PUSH(workers->dropped) = interval->slot;
	}
	core->sums.threads.at[interval->slot].is_no_worker = true;
	return false;
}

static struct sleep_span *span_to_extend(struct workers *workers, struct follower *follower,
					 const struct sleep_span *sleep)
{
	for (u32 age = 0; age < LENGTH(follower->recent) && follower->recent[age]; age++) {
		struct sleep_span *span = &workers->spans.at[follower->recent[age] - 1];

		if (span->is_short && span->syscall == sleep->syscall && span->kind == sleep->kind &&
		    sleep->start - span->end < SHORT_NS)
			return span;
	}
	return NULL;
}

/* One that a wake-up has just ended. */
void workers_note_sleep(struct core *core, const struct interval *interval)
{
	if (!is_followed(core, interval))
		return;
	struct workers *workers = &core->sums.workers;
	struct follower *follower = follower_of(core, interval->slot);
	struct sleep_span sleep = { .start = origin_of(interval),
				    .end = interval->end,
				    .slot = interval->slot,
				    .syscall = interval->record->arg,
				    .kind = sleep_kind_of(interval->record),
				    .is_short = interval->end - origin_of(interval) < SHORT_NS };
	struct sleep_span *span = sleep.is_short ? span_to_extend(workers, follower, &sleep) : NULL;

	if (!span) {
		*(span = PUSH(workers->spans)) = sleep;
		memmove(follower->recent + 1, follower->recent, sizeof(follower->recent) - sizeof(u32));
		follower->recent[0] = workers->spans.count;
	}
	span->end = sleep.end;
	span->ns += sleep.end - MAX(sleep.start, core->slice.cut.window_start);
	follower->woken = span - workers->spans.at + 1;
}

/* One that has just got its CPU. */
void workers_note_wait(struct core *core, const struct interval *wait)
{
	struct workers *workers = &core->sums.workers;

	if ((size_t)wait->slot >= workers->followers.count || wait->record->kind != WAKEUP)
		return;
	struct follower *follower = &workers->followers.at[wait->slot];
	if (!follower->woken)
		return;
	struct sleep_span *span = &workers->spans.at[follower->woken - 1];
	i64 ns = wait->end - origin_of(wait);
	span->wakeups++;
	span->wakeup_ns += ns;
	span->max_wakeup_ns = MAX(span->max_wakeup_ns, ns);
	follower->woken = 0;
}

void workers_export(struct core *core, struct output *out)
{
	struct workers *workers = &core->sums.workers;

	out->table = "worker_sleeps";
	void *to = output_column(out, "record", "V56", BYTES(workers->spans));
	if (workers->spans.count)
		memcpy(to, workers->spans.at, BYTES(workers->spans));
	out->table = "dropped_workers";
	COLUMN_OF(out, "slot", workers->dropped, *row);
	workers->spans.count = workers->followers.count = workers->dropped.count = workers->trial_sleeps = 0;
}
