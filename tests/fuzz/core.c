/* A libFuzzer target. Its input becomes ring records, which are drained and accounted with all else that can
 * happen between slices. Each slice's tape must replay to the same detail, and is then replayed with damage.
 */
#include <assert.h>

#include "rings.h"
#include "work.h"

#define CPUS 12
#define RING_SIZE 128
#define STEP_BYTES 8

struct host {
	struct event records[CPUS][RING_SIZE];
	i64 heads[CPUS];
	struct cursor cursors[CPUS];
	struct core core, replayer;
	i64 now, window_start;
};

/* Small numbers, so that events often concern one another. */
static struct event event_from(const u8 *bytes, i64 time)
{
	static const u32 REFS[] = { 0,
				    1,
				    1 << LAYER_SHIFT,
				    1 << LAYER_SHIFT | 3,
				    2 << LAYER_SHIFT,
				    3 << LAYER_SHIFT,
				    1u << 31,
				    4 << LAYER_SHIFT };
	struct event event = { .time = time,
			       .kind = bytes[1] % 40,
			       .flags = bytes[2] & 0x2F,
			       .tid = bytes[3] % 32,
			       .other = bytes[4] % 32,
			       .ref = REFS[bytes[5] % 8],
			       .group = bytes[5] >> 6,
			       .arg = bytes[6] % (CPUS + 2) };

	if (event.arg == CPUS + 1)
		event.arg = NO_CPU;
	if (event.other == 31)
		event.other = UNKNOWN_TID;
	if (event.kind == NAME && bytes[2] & 0x80)
		memcpy(event.text, "ksoftirqd/", 10);
	return event;
}

static void write_record(struct host *host, u32 cpu, struct event event)
{
	i64 sequence = host->heads[cpu]++;

	event.cpu ^= sequence / RING_SIZE + 1;
	host->records[cpu][sequence % RING_SIZE] = event;
}

static void drain(struct host *host)
{
	static struct event drained[CPUS * 2 * FEWEST_TAKEN];
	struct rings rings = { host->records[0], CPUS, RING_SIZE,    (char *)host->heads,
			       sizeof(i64),	 CPUS, host->cursors };

	queue_feed(&host->core, drained, rings_drain(&rings, host->now, drained, LENGTH(drained)).events);
}

static const struct column *column_of(const struct output *out, const char *table, const char *name)
{
	EACH(column, out->columns)
		if (!strcmp(column->table, table) && !strcmp(column->name, name))
			return column;
	abort();
}

static void replay_damaged(const struct core *before, const struct column *tape, const u8 *damage)
{
	struct core core = { 0 };
	struct output out = { 0 };
	u8 *packed = duplicate(tape->data, tape->bytes);

	packed[(damage[0] << 8 | damage[1]) % tape->bytes] ^= damage[2];
	size_t bytes = tape->bytes - damage[3] % 2;
	u64 checksum = tape_checksum(packed, bytes); /* or nothing would get past it */
	memcpy(packed, &checksum, sizeof(checksum));
	core_copy_state(&core, before);
	core_expand(&core);
	core_replay(&core, packed, bytes, true, &out);
	output_free(&out);
	core_free(&core);
	free(packed);
}

static void check_thieves_sum(const struct output *out)
{
	const struct column *ns = column_of(out, "thieves", "ns"),
			    *wait = column_of(out, "totals", "wait_ns");
	const i64 *irq = column_of(out, "totals", "irq_ns")->data;
	i64 difference = 0;

	for (size_t at = 0; at < ns->bytes / sizeof(i64); at++)
		difference += ((i64 *)ns->data)[at];
	for (size_t at = 0; at < wait->bytes / sizeof(i64); at++)
		difference -= ((i64 *)wait->data)[at] + irq[at];
	assert(!difference);
}

static void cut(struct host *host, const u8 *bytes)
{
	struct output out = { 0 }, again = { 0 };
	i64 end = MAX(host->now - bytes[2] % 4, host->core.state.position + 1);
	struct cut cut = { end,		 host->window_start, false,
			   bytes[1] & 1, bytes[1] & 2,	     INT64_MAX,
			   99,		 bytes[1] & 4,	     bytes[1] & 8 ? end : NEVER,
			   INT64_MAX };

	drain(host);
	core_account(&host->core, &cut, true, true, &out);
	const struct column *tape = column_of(&out, "tape", "bytes");
	replay_damaged(&host->replayer, tape, bytes + 4);
	assert(core_replay(&host->replayer, tape->data, tape->bytes, true, &again));
	EACH(column, again.columns) {
		const struct column *first = column_of(&out, column->table, column->name);
		assert(first->bytes == column->bytes && !memcmp(first->data, column->data, column->bytes));
	}
	if (cut.closes_window) {
		output_free(&out);
		core_close_window(&host->core, host->window_start, &out);
		core_close_window(&host->replayer, host->window_start, NULL);
		check_thieves_sum(&out);
		host->window_start = end;
	}
	work_list_pending(&host->core, host->now, &out);
	stacks_list_bare_blocks(&host->core, &out);
	output_free(&out);
	output_free(&again);
}

static void step_between_slices(struct core *core, const u8 *bytes)
{
	if (bytes[1] % 3 == 0)
		core_begin_gap(core, bytes[2] % CPUS);
	else if (bytes[1] % 3 == 1)
		core_end_gap(core, bytes[2] % CPUS);
	else
		core_reap(core, core->state.position - bytes[2]);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct host *host = calloc(1, sizeof(*host));
	struct core *core = &host->core;

	core_init(core);
	core->limits.stays = 8;
	history_begin(&core->sums.history);
	core->limits = (struct limits){ 2, 1, 2, 1, 1, 0, 4, 3, CPUS };
	core->state.follows_stacks = core->state.follows_work = core->state.sees_activations = true;
	core->state.gets_answers = size & 1;
	core->thresholds[WATCH_WAIT] = core->thresholds[WATCH_BLOCKED] = core->thresholds[WATCH_WORK] = 50;
	core_copy_state(&host->replayer, core);
	core_expand(&host->replayer);
	for (const u8 *bytes = data, *end = data + size; end - bytes >= STEP_BYTES; bytes += STEP_BYTES) {
		u32 what = bytes[0] >> 4, cpu = bytes[0] % 16 % CPUS;
		struct event event =
			event_from(bytes, host->now += bytes[7] % 8 * (bytes[7] & 8 ? 30 * MS : 1));

		if (what == 0) {
			cut(host, bytes);
		} else if (what == 1) {
			step_between_slices(core, bytes);
			step_between_slices(&host->replayer, bytes);
		} else if (what == 2) { /* as from a census or an import */
			event.cpu = cpu;
			queue_feed(core, &event, 1);
		} else if (what == 3 && end - bytes >= STEP_BYTES + (long)sizeof(event)) {
			memcpy(&event, bytes + STEP_BYTES, sizeof(event));
			write_record(host, cpu, event);
			bytes += sizeof(event);
		} else if (what == 4) {
			host->heads[cpu] = MAX(host->heads[cpu] + (signed char)bytes[1] * bytes[2], 0);
		} else {
			write_record(host, cpu, event);
		}
	}
	cut(host, (const u8[STEP_BYTES]){ 0, 1 });
	core_free(core);
	core_free(&host->replayer);
	free(host);
	return 0;
}
