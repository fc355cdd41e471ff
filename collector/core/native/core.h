/* The accounting. docs/accounting.md has its rules, and `core_account` the order of its steps. */
#pragma once

#include "output.h"
#include "slice.h"
#include "sums.h"

#define CACHED_THREADS 1024 /* with no more, fetching ahead only costs */
#define MS 1000000ll

/* Tests set most of these low, to force the shortcuts. */
struct limits {
	size_t exact_pairs; /* of a wait and a turn, for every 16,384 events in a slice */
	size_t named_in_crowd;
	size_t top_threads, top_groups, top_interrupts;
	size_t spare_thieves; /* lists of thieves grow freely while all together have less room than this */
	size_t thieves_each; /* and then each up to this */
	size_t followed_items;
	size_t stays; /* of each sort in a window's history, and a thirty-second as many more for each CPU */
	size_t cpus; /* an event that names any other is corrupt */
};

/* A WAKING event that awaits its WAKEUP. */
struct waking {
	u32 tid, waker, source;
};

struct run {
	const struct event *next, *end;
};

struct check {
	i64 start, end;
};

/* The events that have been fed and not accounted. */
struct queue {
	VECTOR(struct event) events, overlap;
	size_t first;
	u32 cpus; /* one more than the highest named */
	VECTOR(struct run) runs;
	VECTOR(u64) tree;
	VECTOR(struct check) checks; /* those in the latest feed */
	VECTOR(struct waking) wakings;
};

/* A wait, or the part of one between throttles, with the turns that it overlaps. */
struct wait {
	u64 key; /* CPU << 1 | whether these are interrupts' turns */
	i64 start, end;
	u32 low, high;
	i32 victim;
	bool fresh; /* whoever has the CPU at its start counts, though it took the CPU earlier */
};

struct recent_tid {
	u32 tid;
	i32 slot;
};

enum watched { WATCH_WAIT, WATCH_BLOCKED, WATCH_WORK, WATCHED };

struct stall {
	i64 start, ns;
	u32 tid;
	u16 site;
	u8 cause;
	char comm[16];
};

struct core {
	struct state state;
	bool is_compact; /* a snapshot, whose threads lack the free slots until `core_expand` */
	struct limits limits;
	struct queue queue;
	struct slice slice;
	struct sums sums;
	i64 thresholds[WATCHED]; /* 0 for a cause that is not watched */
	i64 oldest[WATCHED]; /* the earliest start of what may yet become a stall */
	struct stall work_stall; /* the newest; none if it has no length */

	/* Working memory. */
	VECTOR(struct wait) long_waits;
	VECTOR(u32) places;
	VECTOR(u32) owners; /* each work event's item, from 1 */
	VECTOR(u8) packed;
	VECTOR(struct recent_tid) recent_tids; /* a cache of `state.slots`, by a tid's low bits */
	struct map pending_items, running_items;
};

#define CORE_VECTORS(X)                                                                                      \
	X(queue.events), X(queue.overlap), X(queue.runs), X(queue.tree), X(queue.checks), X(queue.wakings),  \
		X(long_waits), X(recent_tids), X(places), X(owners), X(packed), X(pending_items.entries),    \
		X(running_items.entries), X(sums.threads), X(sums.cpus), X(sums.slow), X(sums.rest),         \
		X(sums.near), X(sums.history.samples), X(sums.history.sleeps), X(sums.history.retried),      \
		X(sums.workers.processes.entries), X(sums.workers.spans), X(sums.workers.followers),         \
		X(sums.workers.dropped)

static inline struct thread *thread_at(const struct core *core, i32 slot)
{
	return &core->state.threads.at[slot];
}

static inline const char *comm_at(const struct core *core, i32 slot)
{
	return core->state.names.at[thread_at(core, slot)->name].comm;
}

/* core.c */
void core_init(struct core *core);
void core_free(struct core *core);
size_t core_state_bytes(const struct core *core);
void core_copy_state(struct core *to, const struct core *from);
void core_expand(struct core *core);
void core_account(struct core *core, const struct cut *cut, bool detailed, bool taped, struct output *out);
bool core_replay(struct core *core, const u8 *packed, size_t bytes, bool detailed, struct output *out);
void core_begin_gap(struct core *core, u32 cpu);
void core_end_gap(struct core *core, u32 cpu);
void core_reap(struct core *core, i64 census_start);
void core_end_warm_up(struct core *core);
void core_close_window(struct core *core, i64 start, struct output *out);

/* queue.c */
void queue_feed(struct core *core, const struct event *events, size_t count);
i64 queue_full_at(const struct queue *queue, size_t most);
void queue_take_slice(struct core *core);

/* threads.c */
void threads_init(struct state *state);
void threads_identify(struct core *core);
void threads_release(struct core *core);
void threads_copy_compact(struct state *to, const struct state *from);
void threads_expand(struct state *state);
void threads_list_unsure(const struct core *core, struct output *out);
void threads_export(const struct core *core, struct output *out);

/* names.c */
void names_init(struct state *state);
void names_set(struct state *state, struct thread *thread, struct name name);
void names_prune(struct state *state);
void names_export(const struct state *state, struct output *out);

/* cpus.c */
void cpus_include(struct state *state, size_t count);
void cpus_follow(struct core *core);
void cpus_look_ahead(struct core *core);
void cpus_carry(struct core *core);

/* states.c */
void states_follow(struct core *core);
void states_refute(struct core *core);
void states_carry(struct core *core);

/* checks.c */
void checks_judge(struct core *core);
bool checks_doubt_wait(const struct core *core, const struct interval *wait, i64 end);

/* interrupts.c */
void interrupts_follow(struct core *core);
void interrupts_forget(struct state *state, u32 cpu);

/* throttles.c */
void throttles_follow(struct core *core);
void throttles_forget(struct state *state, u32 cpu);
size_t throttles_after(const struct slice *slice, u32 queue, i64 time);
i64 throttles_during(const struct slice *slice, const struct interval *wait);

/* thefts.c, crowds.c and thieves.c */
void thefts_begin(struct core *core);
void thefts_charge(struct core *core, const struct interval *wait);
void thefts_finish(struct core *core);
void crowd_charge(struct core *core, const turns *turns, const struct wait *waits, size_t count);
void thieves_make_room(struct core *core, i32 victim);
void thieves_export(struct core *core, struct output *out);

/* thread_sums.c and cpu_sums.c */
void thread_sums_include(struct core *core);
void thread_sums_add(struct core *core);
void thread_sums_export(struct core *core, struct output *out);
void cpu_sums_add(struct core *core);
void cpu_sums_export(struct core *core, struct output *out);

/* stalls.c */
void stalls_find(struct core *core, struct output *out);
void stalls_note_oldest(struct core *core);
void stalls_find_work(struct core *core);
void stalls_export(const struct stall *stalls, size_t count, struct output *out);

/* workers.c */
void workers_note_sleep(struct core *core, const struct interval *sleep);
void workers_note_wait(struct core *core, const struct interval *wait);
void workers_export(struct core *core, struct output *out);

/* history.c */
void history_begin(struct history *history);
void history_sample(struct core *core, const struct interval *interval);
void history_note_sleep(struct core *core, const struct interval *sleep);
void history_export(struct core *core, struct output *out);

/* stacks.c */
void stacks_follow(struct core *core, struct output *out);
void stacks_export(struct core *core, i64 window_start, struct output *out);
void stacks_list_bare_blocks(const struct core *core, struct output *out);

/* detail.c */
void detail_export(struct core *core, struct output *out);

/* tape.c */
void tape_pack(struct core *core, struct output *out);
u64 tape_checksum(const u8 *packed, size_t bytes);
bool tape_unpack(struct core *core, const u8 *packed, size_t bytes);
