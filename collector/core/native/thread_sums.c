/* Each thread's totals, histograms and sleeps in a window. */
#include "core.h"

#define PREFETCH_AHEAD 10

static void count_far(struct core *core, i32 slot, u32 histogram, u32 bucket, u32 count)
{
	ROW(core->sums.far, (u64)slot << 32 | histogram << 8 | bucket)->count += count;
}

static inline void count(struct core *core, i32 slot, u32 histogram, i64 ns)
{
	u32 bucket = bucket_of(ns);

	if (RARELY(bucket - FIRST_NEAR_BUCKET >= NEAR_BUCKETS))
		count_far(core, slot, histogram, bucket, 1);
	else if (RARELY(!++core->sums.threads.at[slot].near[histogram][bucket - FIRST_NEAR_BUCKET]))
		count_far(core, slot, histogram, bucket, 256);
}

/* A stay is measured from its start, even if that was before the window. */
static inline void note_longest(struct longest *longest, const struct interval *interval)
{
	if (interval->end - origin_of(interval) > longest->ns)
		*longest = (struct longest){ interval->end - origin_of(interval), origin_of(interval) };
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

static inline void add_run(struct core *core, struct thread_sums *sums, const struct interval *run)
{
	if (run->began == BY_SWITCH && sums->has_left_cpu)
		count(core, run->slot, OFF_CPU, run->start - sums->left_cpu);
	sums->has_left_cpu = run->ended != BY_NOTHING;
	sums->left_cpu = run->end;
	if (sums->has_left_cpu && was_seen_to_begin(run))
		count(core, run->slot, ON_CPU, run->end - origin_of(run));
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
	note_longest(&ROW(core->sums.blocks, sleep->slot)->block, sleep);
}

void thread_sums_add(struct core *core)
{
	const struct interval *intervals = core->slice.intervals.at;
	size_t total = core->slice.intervals.count;

	for (size_t at = 0; at < total; at++) {
		const struct interval *interval = &intervals[at];
		struct thread_sums *sums = &core->sums.threads.at[interval->slot];

		if (at + PREFETCH_AHEAD < total) {
			const struct interval *soon = interval + PREFETCH_AHEAD;
			const struct thread_sums *theirs = &core->sums.threads.at[soon->slot];

			__builtin_prefetch(theirs, 1);
			__builtin_prefetch(&theirs->sleep_ns, 1);
			__builtin_prefetch(theirs->near[soon->state == WAIT  ? WAITS
							: soon->state == RUN ? ON_CPU
									     : OFF_CPU],
					   1);
		}
		sums->switches += interval->left_cpu;
		sums->preemptions += interval->began == BY_PREEMPT;
		if (RARELY(interval->state >= DEAD))
			continue;
		sums->ns[interval->state] += interval->end - interval->start;
		if (interval->state == RUN) {
			add_run(core, sums, interval);
		} else if (interval->state == WAIT) {
			note_longest(&sums->wait, interval);
			if (interval->ended == BY_SWITCH && was_seen_to_begin(interval))
				count(core, interval->slot, WAITS, interval->end - origin_of(interval));
		} else if (interval->state != UNKNOWN) {
			add_sleep(core, sums, interval);
		} else {
			sums->has_left_cpu = false; /* it may hide a run */
		}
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
		for (u32 near = 0; near < NEAR_BUCKETS; near++)
			counts[FIRST_NEAR_BUCKET + near] = sums->near[histogram][near];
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
