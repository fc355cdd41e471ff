/* Each thread's totals, histograms and sleeps in a window. */
#include "core.h"

#define PREFETCH_AHEAD 24
#define BUCKETS_AT_ONCE 512

static void count_far(struct core *core, i32 slot, u32 histogram, u32 bucket, u32 count)
{
	ROW(core->sums.far, (u64)slot << 32 | histogram << 8 | bucket)->count += count;
}

/* Buckets are counted after the rest, in a loop so short that many of its cache misses overlap. */
static inline u64 *note_bucket(struct core *core, u64 *noted, i32 slot, u32 histogram, i64 ns)
{
	u32 bucket = bucket_of(ns);

	if (RARELY(bucket - FIRST_NEAR_BUCKET >= NEAR_BUCKETS))
		count_far(core, slot, histogram, bucket, 1);
	else
		*noted++ = ((u64)slot * HISTOGRAMS + histogram) * NEAR_BUCKETS + bucket - FIRST_NEAR_BUCKET;
	return noted;
}

static void count_buckets(struct core *core, const u64 *noted, const u64 *end)
{
	for (u8 *counts = (u8 *)core->sums.near.at; noted < end; noted++) {
		u64 cell = *noted, row = cell / NEAR_BUCKETS;

		__builtin_prefetch(&counts[noted[MIN(PREFETCH_AHEAD, end - noted - 1)]], 1);
		if (RARELY(!++counts[cell]))
			count_far(core, row / HISTOGRAMS, row % HISTOGRAMS,
				  cell % NEAR_BUCKETS + FIRST_NEAR_BUCKET, 256);
	}
}

/* A stay is measured from its start, even if that was before the window. */
static inline void note_stay(struct core *core, struct longest *longest, const struct interval *interval,
			     i64 ns)
{
	if (RARELY(ns > longest->ns))
		*longest = (struct longest){ ns, origin_of(interval) };
	if (RARELY((u64)ns > (u64)core->thresholds[interval->state - WAIT] - 1))
		*PUSH(core->slice.long_stays) = interval - core->slice.intervals.at;
}

static void file_sleep(struct core *core, struct thread_sums *sums)
{
	if (!sums->sleep_ns && !sums->blocked_ns)
		return;
	struct sleep_row *row =
		ROW(core->sums.sleeps, (u64)(sums - core->sums.threads.at) << 32 | sums->syscall);
	row->sleep_ns += sums->sleep_ns;
	row->blocked_ns += sums->blocked_ns;
	sums->sleep_ns = sums->blocked_ns = 0;
}

/* A stay goes into a histogram only if both of its ends were seen. */
static inline bool was_seen_to_begin(const struct interval *interval)
{
	return interval->record->kind == SWITCH || interval->record->kind == WAKEUP;
}

static inline u64 *add_run(struct core *core, u64 *noted, struct thread_sums *sums,
			   const struct interval *run)
{
	if (run->began == BY_SWITCH && sums->has_left_cpu)
		noted = note_bucket(core, noted, run->slot, OFF_CPU, run->start - sums->left_cpu);
	sums->has_left_cpu = run->ended != BY_NOTHING;
	sums->left_cpu = run->end;
	if (run->ended != BY_NOTHING && was_seen_to_begin(run))
		noted = note_bucket(core, noted, run->slot, ON_CPU, run->end - origin_of(run));
	return noted;
}

static inline u64 *add_wait(struct core *core, u64 *noted, struct thread_sums *sums,
			    const struct interval *wait)
{
	i64 ns = wait->end - origin_of(wait);

	note_stay(core, &sums->wait, wait, ns);
	return wait->ended == BY_SWITCH && was_seen_to_begin(wait)
		       ? note_bucket(core, noted, wait->slot, WAITS, ns)
		       : noted;
}

static inline void add_sleep(struct core *core, struct thread_sums *sums, const struct interval *sleep)
{
	if (sums->syscall != sleep->record->arg) {
		file_sleep(core, sums);
		sums->syscall = sleep->record->arg;
	}
	if (sleep->state == SLEEP) {
		sums->sleep_ns += sleep->end - sleep->start;
		return;
	}
	sums->blocked_ns += sleep->end - sleep->start;
	note_stay(core, &ROW(core->sums.blocks, sleep->slot)->block, sleep, sleep->end - origin_of(sleep));
}

void thread_sums_add(struct core *core)
{
	const struct interval *intervals = core->slice.intervals.at;
	struct thread_sums *threads = core->sums.threads.at;
	size_t total = core->slice.intervals.count;
	u64 buckets[BUCKETS_AT_ONCE + HISTOGRAMS], *noted = buckets;

	core->slice.long_stays.count = 0;
	EXTEND(core->sums.near, core->sums.threads.count);
	for (size_t at = 0; at < total; at++) {
		const struct interval *interval = &intervals[at],
				      *soon = &intervals[MIN(at + PREFETCH_AHEAD, total - 1)];
		struct thread_sums *sums = &threads[interval->slot];
		u8 state = interval->state;

		__builtin_prefetch(&threads[soon->slot], 1);
		__builtin_prefetch(&threads[soon->slot].sleep_ns, 1);
		__builtin_prefetch(soon->record);
		sums->switches += interval->left_cpu;
		sums->preemptions += interval->began == BY_PREEMPT;
		if (RARELY(state >= DEAD))
			continue;
		sums->ns[state] += interval->end - interval->start;
		if (state == RUN)
			noted = add_run(core, noted, sums, interval);
		else if (state == WAIT)
			noted = add_wait(core, noted, sums, interval);
		else if (state != UNKNOWN)
			add_sleep(core, sums, interval);
		else
			sums->has_left_cpu = false; /* it may hide a run */
		if (RARELY(noted >= buckets + BUCKETS_AT_ONCE)) {
			count_buckets(core, buckets, noted);
			noted = buckets;
		}
	}
	count_buckets(core, buckets, noted);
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

	EACH(buckets, core->sums.near) {
		i32 slot = buckets - core->sums.near.at;
		u32 counts[256] = { 0 };

		if (!thread_at(core, slot)->active)
			continue;
		for (u32 near = 0; near < NEAR_BUCKETS; near++)
			counts[FIRST_NEAR_BUCKET + near] = buckets->counts[histogram * NEAR_BUCKETS + near];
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

static struct longest longest_block(const struct core *core, const struct thread_sums *sums)
{
	u32 number = map_get(&core->sums.blocks.index, sums - core->sums.threads.at);

	return number ? core->sums.blocks.rows.at[number - 1].block : (struct longest){ 0 };
}

static void export_totals(struct core *core, struct output *out)
{
	struct sums *sums = &core->sums;

	out->table = "totals";
	COLUMN_OF(out, "run_ns", sums->threads, row->ns[RUN] - row->irq_ns);
	COLUMN_OF(out, "wait_ns", sums->threads, row->ns[WAIT]);
	COLUMN_OF(out, "blocked_ns", sums->threads, row->ns[BLOCKED]);
	COLUMN_OF(out, "sleep_ns", sums->threads, row->ns[SLEEP]);
	COLUMN_OF(out, "unknown_ns", sums->threads, row->ns[UNKNOWN]);
	COLUMN(out, sums->threads, irq_ns);
	COLUMN(out, sums->threads, switches);
	COLUMN(out, sums->threads, preemptions);
	COLUMN(out, sums->threads, migrations);
	out->table = "longest";
	COLUMN_OF(out, "wait_ns", sums->threads, row->wait.ns);
	COLUMN_OF(out, "wait_origin", sums->threads, row->wait.origin);
	COLUMN_OF(out, "block_ns", sums->threads, longest_block(core, row).ns);
	COLUMN_OF(out, "block_origin", sums->threads, longest_block(core, row).origin);
}

/* After the thieves. Leaves the totals zeroed. */
void thread_sums_export(struct core *core, struct output *out)
{
	struct sums *sums = &core->sums;

	export_totals(core, out);
	SORT(sums->far.rows, by_key);
	export_histogram(core, ON_CPU, "on_cpu", out);
	export_histogram(core, OFF_CPU, "off_cpu", out);
	export_histogram(core, WAITS, "waits", out);
	sums->near.count = 0;
	EACH(thread, sums->threads) {
		file_sleep(core, thread);
		*thread = (struct thread_sums){ .left_cpu = thread->left_cpu,
						.has_left_cpu = thread->has_left_cpu };
	}
	SORT(sums->sleeps.rows, by_key);
	out->table = "sleeps";
	COLUMN_OF(out, "owner", sums->sleeps.rows, (i32)(row->key >> 32));
	COLUMN_OF(out, "syscall", sums->sleeps.rows, (u16)row->key);
	COLUMN(out, sums->sleeps.rows, sleep_ns);
	COLUMN(out, sums->sleeps.rows, blocked_ns);
}
