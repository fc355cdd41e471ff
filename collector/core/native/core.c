/* The steps of a slice, and what happens between slices. */
#include "work.h"

void core_init(struct core *core)
{
	core->limits = (struct limits){ .exact_pairs = 1 << 15,
					.named_in_crowd = 8,
					.top_threads = 8,
					.top_groups = 6,
					.top_interrupts = 8,
					.spare_thieves = 1 << 18,
					.thieves_each = 128,
					.followed_items = 1 << 14,
					.stays = 1 << 13,
					.cpus = MOST_CPUS };
	core->sums.history.tick_ns = core->sums.history.shortest_sleep_ns = INT64_MAX;
	threads_init(&core->state);
	cpus_include(&core->state, 1);
}

void core_free(struct core *core)
{
	EACH(sums, core->sums.threads)
		free(sums->thieves);
	EACH(timeline, core->slice.timelines) {
		free(timeline->segments.at);
		free(timeline->spans.at);
		free(timeline->threads.at);
		free(timeline->interrupts.at);
	}
#define FREE(vector) free(core->vector.at)
#define FREE_STATE(vector) FREE(state.vector)
#define FREE_SLICE(vector) FREE(slice.vector)
#define FREE_SUMS(table) FREE_TABLE(core->sums.table)
	CORE_VECTORS(FREE);
	STATE_VECTORS(FREE_STATE);
	SLICE_VECTORS(FREE_SLICE);
	SUMS_TABLES(FREE_SUMS);
	memset(core, 0, sizeof(*core));
}

/* What a snapshot takes. */
size_t core_state_bytes(const struct core *core)
{
	size_t bytes = sizeof(*core);

#define ADD(vector) bytes += BYTES(core->state.vector)
	STATE_VECTORS(ADD);
	return bytes - (core->is_compact ? 0 : core->state.free_slots.count * sizeof(struct thread));
}

/* Into a zeroed core, which can replay what follows after `core_expand`. */
void core_copy_state(struct core *to, const struct core *from)
{
	to->limits = from->limits;
	to->state = from->state;
#define DETACH(vector) to->state.vector.at = NULL
#define COPY(vector)                                                                                         \
	to->state.vector.at =                                                                                \
		to->state.vector.at ?: duplicate(from->state.vector.at, BYTES(from->state.vector)),          \
	to->state.vector.room = to->state.vector.count
	STATE_VECTORS(DETACH);
	to->is_compact = true;
	if (!from->is_compact)
		threads_copy_compact(&to->state, &from->state);
	STATE_VECTORS(COPY);
}

void core_expand(struct core *core)
{
	if (core->is_compact)
		threads_expand(&core->state);
	core->is_compact = false;
}

static void begin_slice(struct core *core)
{
	struct slice *slice = &core->slice;

	slice->start = core->state.position;
	slice->has_gap = false;
	EACH(cpu, core->state.cpus)
		slice->has_gap |= cpu->gaps > 0;
	slice->disowned.count = slice->refuted.count = 0;
}

/* A later event can prove an earlier one false, so who did what is settled for the whole slice first. */
static void settle(struct core *core)
{
	threads_identify(core);
	cpus_follow(core);
	cpus_look_ahead(core);
	states_follow(core);
	if (core->slice.cut.checked)
		checks_judge(core);
	states_refute(core);
	cpus_carry(core);
	interrupts_follow(core);
	throttles_follow(core);
}

static void account(struct core *core, struct output *out)
{
	struct slice *slice = &core->slice;
	bool wanted = !slice->cut.warming_up, summed = wanted && !slice->replayed;

	settle(core);
	if (summed) {
		cpu_sums_add(core);
		thefts_begin(core);
		thread_sums_add(core);
		thefts_finish(core);
		stalls_find(core, out);
	}
	if (wanted && core->state.follows_stacks)
		stacks_follow(core, out);
	if (wanted && slice->detailed)
		detail_export(core, out);
	states_carry(core);
	stalls_note_oldest(core);
	if (wanted && core->state.follows_work)
		work_follow(core, out);
	core->state.position = slice->cut.end;
}

void core_account(struct core *core, const struct cut *cut, bool detailed, bool taped, struct output *out)
{
	struct slice *slice = &core->slice;

	slice->cut = *cut;
	slice->detailed = detailed;
	slice->replayed = false;
	cpus_include(&core->state, core->queue.cpus);
	begin_slice(core);
	queue_take_slice(core);
	account(core, out);
	if (!taped)
		return;
	tape_pack(core, out);
	out->table = "oldest";
	memcpy(output_column(out, "start", "i8", sizeof(core->oldest)), core->oldest, sizeof(core->oldest));
}

/* False, with nothing accounted, if these bytes are not the next slice. */
bool core_replay(struct core *core, const u8 *packed, size_t bytes, bool detailed, struct output *out)
{
	core->slice.detailed = detailed;
	core->slice.replayed = true;
	begin_slice(core);
	if (!tape_unpack(core, packed, bytes))
		return false;
	account(core, out);
	return true;
}

void core_begin_gap(struct core *core, u32 cpu)
{
	struct state *state = &core->state;

	/* That CPU may have woken, pulled or run any thread that is not running elsewhere. */
	EACH(thread, state->threads) {
		if (thread->state < DEAD && (thread->state != RUN || thread->cpu == cpu)) {
			thread->state = UNKNOWN;
			thread->record.time = state->position;
		}
	}
	cpus_include(state, cpu + 1);
	state->cpus.at[cpu].holder = NOBODY;
	state->cpus.at[cpu].gaps++;
	interrupts_forget(state, cpu);
	throttles_forget(state, cpu);
}

void core_end_gap(struct core *core, u32 cpu)
{
	if (cpu < core->state.cpus.count && core->state.cpus.at[cpu].gaps)
		core->state.cpus.at[cpu].gaps--;
	throttles_forget(&core->state, cpu); /* another CPU may have reported one whose end was lost */
	core->queue.wakings.count = 0;
}

/* Ends the threads that a census did not find, where their accounting stands. Their exit was lost. */
void core_reap(struct core *core, i64 census_start)
{
	EACH(thread, core->state.threads) {
		bool unheard = thread->state == UNKNOWN || (thread->state == UNSEEN && thread->id);
		if (unheard && thread->identified < census_start && thread->record.time < census_start)
			thread->state = DEAD;
	}
	EACH(cpu, core->state.cpus)
		if (cpu->holder > IDLE && thread_at(core, cpu->holder)->state == DEAD)
			cpu->holder = NOBODY;
}

/* Nothing may seem to have begun before the recording did. */
void core_end_warm_up(struct core *core)
{
	struct state *state = &core->state;

	EACH(thread, state->threads) {
		thread->record.time = thread->first_seen = state->position;
		thread->record.kind = FOUND;
	}
	for (u32 cpu = 0; cpu < state->cpus.count; cpu++)
		interrupts_forget(state, cpu);
	EACH(sums, core->sums.threads)
		sums->migrations = 0;
	core->sums.counts = (struct counts){ 0 };
	threads_release(core);
}

static void export_counts(const struct counts *counts, struct output *out)
{
	out->table = "counts";
#define COUNT(name) SCALAR(out, #name, counts->name)
	COUNT(events);
	COUNT(late);
	COUNT(shed);
	COUNT(corrupt);
	COUNT(unreported);
	COUNT(irq_unreported);
	COUNT(work_unreported);
	COUNT(work_shed);
}

/* The window from `start` ends where the accounting stands. A replay wants no `out`. */
void core_close_window(struct core *core, i64 start, struct output *out)
{
	struct sums *sums = &core->sums;

	if (out) {
		thread_sums_include(core);
		threads_export(core, out);
		thieves_export(core, out);
		thread_sums_export(core, out);
		cpu_sums_export(core, out);
		if (core->state.follows_stacks)
			stacks_export(core, start, out);
		if (core->state.follows_work)
			work_export(core, out);
		if (sums->history.tick_ns != INT64_MAX)
			history_export(core, out);
		if (sums->workers.is_on)
			workers_export(core, out);
		export_counts(&sums->counts, out);
	}
#define CLEAR_TABLE(table) CLEAR(sums->table)
	SUMS_TABLES(CLEAR_TABLE);
	sums->slow.count = sums->prune_slow_at = sums->slow_items = 0;
	sums->counts = (struct counts){ 0 };
	threads_release(core);
}
