/* Each thread's totals, histograms and sleeps in a window. */
#include "thefts.h"

#define PREFETCH_AHEAD 32

void thread_sums_include(struct core *core)
{
	EXTEND(core->sums.threads, core->state.threads.count);
	EXTEND(core->sums.rest, core->state.threads.count);
}

static void count_noted(struct core *core, struct thread_sums *sums, i32 slot)
{
	if (!sums->near) {
		EXTEND(core->sums.near, core->sums.near.count + 1);
		sums->near = core->sums.near.count;
	}
	struct near_buckets *buckets = &core->sums.near.at[sums->near - 1];
	for (const u16 *noted = sums->buckets, *end = noted + sums->noted; noted < end; noted++) {
		u32 near = (u8)*noted - FIRST_NEAR_BUCKET;

		if (RARELY(near >= NEAR_BUCKETS || !++buckets->counts[*noted >> 8][near]))
			ROW(core->sums.far, (u64)slot << 32 | *noted)->count +=
				near >= NEAR_BUCKETS ? 1 : 256;
	}
	sums->noted = 0;
}

static inline void note_bucket(struct thread_sums *sums, u32 histogram, i64 ns)
{
	sums->buckets[sums->noted++] = histogram << 8 | bucket_of(ns);
}

static inline void note_if_long(struct core *core, const struct interval *interval, u32 cause, i64 ns)
{
	if (RARELY((u64)ns > (u64)core->thresholds[cause] - 1))
		*PUSH(core->slice.long_stays) = interval - core->slice.intervals.at;
}

/* Puts its sleep since the last call down to the system call that it has been sleeping in. */
static void file_sleep(struct core *core, i32 slot)
{
	const struct thread_sums *sums = &core->sums.threads.at[slot];
	struct thread_rest *rest = &core->sums.rest.at[slot];

	if (sums->ns[SLEEP] == rest->filed_sleep_ns && sums->ns[BLOCKED] == rest->filed_blocked_ns)
		return;
	struct sleep_row *row = ROW(core->sums.sleeps, (u64)slot << 32 | sums->syscall);
	row->sleep_ns += sums->ns[SLEEP] - rest->filed_sleep_ns;
	row->blocked_ns += sums->ns[BLOCKED] - rest->filed_blocked_ns;
	rest->filed_sleep_ns = sums->ns[SLEEP];
	rest->filed_blocked_ns = sums->ns[BLOCKED];
}

/* A stay goes into a histogram only if both of its ends were seen. */
static inline bool was_seen_to_begin(const struct interval *interval)
{
	return interval->record->kind == SWITCH || interval->record->kind == WAKEUP;
}

static inline void add_run(struct thread_sums *sums, const struct interval *run)
{
	if (run->began == BY_SWITCH && sums->has_left_cpu)
		note_bucket(sums, OFF_CPU, run->start - sums->left_cpu);
	sums->has_left_cpu = run->ended != BY_NOTHING;
	sums->left_cpu = run->end;
	if (run->ended != BY_NOTHING && was_seen_to_begin(run))
		note_bucket(sums, ON_CPU, run->end - origin_of(run));
}

/* The longest stay is measured from its start, even if that was before the window. */
static inline void add_wait(struct core *core, struct thread_sums *sums, const struct interval *wait)
{
	i64 ns = wait->end - origin_of(wait);

	sums->preemptions += wait->began == BY_PREEMPT;
	if (RARELY(ns > sums->longest_wait_ns)) {
		sums->longest_wait_ns = ns;
		core->sums.rest.at[wait->slot].longest_wait_origin = origin_of(wait);
	}
	note_if_long(core, wait, WATCH_WAIT, ns);
	if (wait->ended == BY_SWITCH && was_seen_to_begin(wait)) {
		note_bucket(sums, WAITS, ns);
		if (RARELY(!sums->is_no_worker))
			workers_note_wait(core, wait);
	}
	if (!charge_plain(core, wait))
		thefts_charge(core, wait);
}

/* Follows the thread's exchange with its waker. Timers and devices are no part of one. */
static inline void end_sleep(struct core *core, struct thread_sums *sums, const struct interval *sleep)
{
	i64 ns = sleep->end - origin_of(sleep);
	u32 waker = core->slice.events.at[sleep->link].other, bucket = bucket_of(ns);

	if (RARELY(ns >= core->sums.history.shortest_sleep_ns || sleep->record->group))
		history_note_sleep(core, sleep);
	if (RARELY(!sums->is_no_worker))
		workers_note_sleep(core, sleep);
	if (waker == sums->waker) {
		sums->streak += sums->streak < UINT8_MAX;
		sums->usual_sleep += (bucket > sums->usual_sleep) - (bucket < sums->usual_sleep);
	} else if (waker) {
		sums->waker = waker;
		sums->streak = 1;
		sums->usual_sleep = bucket;
	}
}

static inline void add_sleep(struct core *core, struct thread_sums *sums, const struct interval *sleep)
{
	if (sleep->ended == BY_WAKEUP)
		end_sleep(core, sums, sleep);
	if (sums->syscall != sleep->record->arg) {
		file_sleep(core, sleep->slot);
		sums->syscall = sleep->record->arg;
	}
	if (sleep->state == SLEEP)
		return;
	struct longest *longest = &core->sums.rest.at[sleep->slot].block,
		       block = { sleep->end - origin_of(sleep), origin_of(sleep) };
	if (block.ns > longest->ns)
		*longest = block;
	note_if_long(core, sleep, WATCH_BLOCKED, block.ns);
}

/* gcc drops a call that only prefetches, unless it is inlined first. */
static inline __attribute__((always_inline)) void fetch_ahead(const struct core *core,
							      const struct interval *interval)
{
	const struct thread_sums *later = &core->sums.threads.at[interval[PREFETCH_AHEAD].slot];
	const struct thread_sums *soon = &core->sums.threads.at[interval[PREFETCH_AHEAD / 2].slot];

	__builtin_prefetch(later, 1);
	__builtin_prefetch(&later->thieves, 1);
	__builtin_prefetch(interval[PREFETCH_AHEAD].record);
	__builtin_prefetch((void *)((uintptr_t)soon->thieves + soon->thief_count * sizeof(struct thief)), 1);
}

/* Also charges the waits, while their threads are in the cache. */
void thread_sums_add(struct core *core)
{
	const struct interval *interval = core->slice.intervals.at;
	struct thread_sums *threads = core->sums.threads.at;
	size_t unfetched = core->sums.threads.count > CACHED_THREADS ? PREFETCH_AHEAD : SIZE_MAX;
	i64 tick_ns = core->sums.history.tick_ns;

	core->slice.long_stays.count = 0;
	for (size_t left = core->slice.intervals.count; left; left--, interval++) {
		struct thread_sums *sums = &threads[interval->slot];
		u8 state = interval->state;

		if (left > unfetched)
			fetch_ahead(core, interval);
		sums->switches += interval->left_cpu;
		if (state == RUN) {
			add_run(sums, interval);
		} else if (state == WAIT) {
			add_wait(core, sums, interval);
		} else if (RARELY(state >= DEAD)) {
			continue;
		} else if (state != UNKNOWN) {
			add_sleep(core, sums, interval);
		} else {
			sums->has_left_cpu = false; /* it may hide a run */
			sums->preemptions += interval->began == BY_PREEMPT;
		}
		sums->ns[state] += interval->end - interval->start;
		if (RARELY((interval->start ^ interval->end) >= tick_ns) && state != SLEEP)
			history_sample(core, interval);
		if (RARELY(sums->noted > NOTED_BUCKETS - 2))
			count_noted(core, sums, interval->slot);
	}
}

struct bucket {
	i32 owner;
	u32 count;
	u8 bucket;
};

static void export_histogram(struct core *core, u32 histogram, const char *name, struct output *out)
{
	VECTOR(struct bucket) rows = { 0 };
	size_t far = 0;

	EACH(sums, core->sums.threads) {
		i32 slot = sums - core->sums.threads.at;
		u32 counts[256] = { 0 };

		if (!thread_at(core, slot)->active)
			continue;
		for (u32 near = 0; sums->near && near < NEAR_BUCKETS; near++)
			counts[FIRST_NEAR_BUCKET + near] =
				core->sums.near.at[sums->near - 1].counts[histogram][near];
		for (u32 noted = 0; noted < sums->noted; noted++)
			counts[(u8)sums->buckets[noted]] += sums->buckets[noted] >> 8 == histogram;
		for (; far < core->sums.far.rows.count && core->sums.far.rows.at[far].key >> 32 <= (u64)slot;
		     far++) {
			const struct count_row *row = &core->sums.far.rows.at[far];
			if (row->key >> 8 == ((u64)slot << 24 | histogram))
				counts[(u8)row->key] += row->count;
		}
		for (u32 bucket = 0; bucket < LENGTH(counts); bucket++)
			if (counts[bucket])
				*PUSH(rows) = (struct bucket){ slot, counts[bucket], bucket };
	}
	out->table = name;
	COLUMN(out, rows, owner);
	COLUMN(out, rows, bucket);
	COLUMN(out, rows, count);
	free(rows.at);
}

static void export_totals(struct core *core, struct output *out)
{
	struct sums *sums = &core->sums;

	out->table = "totals";
	COLUMN_OF(out, "run_ns", sums->threads, row->ns[RUN] - sums->rest.at[row - sums->threads.at].irq_ns);
	COLUMN_OF(out, "wait_ns", sums->threads, row->ns[WAIT]);
	COLUMN_OF(out, "blocked_ns", sums->threads, row->ns[BLOCKED]);
	COLUMN_OF(out, "sleep_ns", sums->threads, row->ns[SLEEP]);
	COLUMN_OF(out, "unknown_ns", sums->threads, row->ns[UNKNOWN]);
	COLUMN(out, sums->rest, irq_ns);
	COLUMN(out, sums->threads, switches);
	COLUMN(out, sums->threads, preemptions);
	COLUMN(out, sums->threads, migrations);
	out->table = "longest";
	COLUMN_OF(out, "wait_ns", sums->threads, row->longest_wait_ns);
	COLUMN_OF(out, "wait_origin", sums->rest, row->longest_wait_origin);
	COLUMN_OF(out, "block_ns", sums->rest, row->block.ns);
	COLUMN_OF(out, "block_origin", sums->rest, row->block.origin);
}

/* After the thieves. Leaves the totals zeroed. */
void thread_sums_export(struct core *core, struct output *out)
{
	struct sums *sums = &core->sums;

	for (size_t slot = 0; slot < sums->threads.count; slot++)
		file_sleep(core, slot);
	export_totals(core, out);
	SORT(sums->far.rows, by_key);
	export_histogram(core, ON_CPU, "on_cpu", out);
	export_histogram(core, OFF_CPU, "off_cpu", out);
	export_histogram(core, WAITS, "waits", out);
	sums->rest.count = sums->near.count = 0;
	EACH(thread, sums->threads)
		*thread = (struct thread_sums){ .left_cpu = thread->left_cpu,
						.has_left_cpu = thread->has_left_cpu,
						.waker = thread->waker,
						.streak = thread->streak,
						.usual_sleep = thread->usual_sleep };
	SORT(sums->sleeps.rows, by_key);
	out->table = "sleeps";
	COLUMN_OF(out, "owner", sums->sleeps.rows, (i32)(row->key >> 32));
	COLUMN_OF(out, "syscall", sums->sleeps.rows, (u16)row->key);
	COLUMN(out, sums->sleeps.rows, sleep_ns);
	COLUMN(out, sums->sleeps.rows, blocked_ns);
}
