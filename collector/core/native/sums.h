/* What is added up over a window. */
#pragma once

#include "state.h"

/* A thief is one code: its sort, and a number whose meaning the sort gives. thieves.py has the same. */
enum thief_sort {
	THIEF_THREAD,
	THIEF_GROUP,
	THIEF_OWN_GROUP,
	THIEF_INTERRUPT,
	THIEF_WAKEUP,
	THIEF_THROTTLED,
	THIEF_UNKNOWN,
	THIEF_OTHER,
	THIEF_OWN_OTHER,
};
#define SORT_SHIFT 28
#define THIEF(sort, number) ((u32)(sort) << SORT_SHIFT | (number))

struct thief {
	u32 code, count;
	i64 ns;
};

enum histogram { ON_CPU, OFF_CPU, WAITS, HISTOGRAMS };
/* Each thread has a byte for each bucket from 64 ns to 275 s. The rest, and each carry, go to a table. */
#define FIRST_NEAR_BUCKET 24
#define NEAR_BUCKETS 128

struct longest {
	i64 ns, origin;
};

#define NOTED_BUCKETS 14

/* On a large host each cache line that a switch touches is a miss, so all that it needs fits in two. */
struct thread_sums {
	i64 ns[SLEEP + 1];
	i64 left_cpu; /* when it last did, if `has_left_cpu`; this outlasts the window */
	i64 longest_wait_ns;
	u32 switches;
	u16 syscall; /* that its latest sleep was in */
	bool has_left_cpu;
	u8 noted;

	struct thief *thieves; /* one may be there several times */
	u32 thief_room, thief_count;
	u32 preemptions, migrations;
	u32 near; /* its place in `sums.near`, from 1; a short-lived thread never needs one */
	/* The task that last woke it, how many times in a row, and the bucket of those sleeps' usual length.
	 * These outlast the window. */
	u32 waker;
	u8 streak, usual_sleep;
	bool is_no_worker; /* workers.c wants no more of it in this window */
	u16 buckets[NOTED_BUCKETS]; /* to be counted when there are so many: histogram << 8 | bucket */
};
_Static_assert(sizeof(struct thread_sums) == 2 * CACHE_LINE, "see above");

/* The rest of a thread's sums. */
struct thread_rest {
	i64 filed_sleep_ns, filed_blocked_ns; /* how much of `ns` is in `sleeps` */
	i64 irq_ns, longest_wait_origin;
	struct longest block;
};

struct near_buckets {
	u8 counts[HISTOGRAMS][NEAR_BUCKETS];
};

struct cpu_sums {
	i64 idle_ns, task_ns, irq_ns, wait_ns, switches, interrupts;
};

struct count_row {
	u64 key; /* owner << 32 | histogram << 8 | bucket */
	u32 count;
};

struct sleep_row {
	u64 key; /* slot << 32 | system call */
	i64 sleep_ns, blocked_ns;
};

struct irq_row {
	u64 key; /* slot or CPU << 32 | source */
	i64 count, total_ns, sum_ns, min_ns, max_ns;
	double sum_squares;
};
typedef TABLE(struct irq_row) irq_table;

struct stack_row {
	u64 key;
	i64 count, blocked_ns, sleep_ns, wait_ns, longest_ns;
	i32 slot;
	u32 stack;
	u16 syscall;
	u8 state;
};

struct site_row {
	u64 key;
	i64 queued, held, cancelled, started, rescued, wait_ns, run_ns, on_cpu_ns, blocked_ns, preempted_ns;
	i64 max_wait_ns, max_run_ns;
};

enum level { BACKLOG, HELD, BUSY, LEVELS };

struct pool_row {
	u64 key;
	i64 started;
	i32 now[LEVELS], most[LEVELS];
	i32 max_workers, min_idle;
	bool used;
};

/* A stay that the history keeps, or a piece of one. history.c says which. */
struct stay {
	i64 start, end;
	u32 tid;
	u32 waker; /* the task that ended a sleep; for a run or a wait, its CPU */
	u16 syscall, retries;
	u8 state : 3, task_state : 3;
	bool is_mutex : 1, by_interrupt : 1;
	/* Of 255, the part of a run that interrupts took, or of a wait that was throttled. A sleep's kind. */
	u8 taken;
	u8 streak, usual_sleep; /* as in `thread_sums`, before this sleep. A sample's `streak` is its nice, if
				   over 0 */
};

_Static_assert(sizeof(struct stay) == 32, "stalls/history.py has this layout");

/* Timeouts on one futex, each followed by the next wait on it. */
struct retried_sleep {
	i64 start, end, paused_ns;
	u32 tid, place; /* in `history.sleeps` */
	u16 key, retries;
};

struct history {
	i64 tick_ns, shortest_sleep_ns; /* both are powers of two, or INT64_MAX if no history is kept */
	VECTOR(struct stay) samples, sleeps;
	VECTOR(struct retried_sleep) retried; /* by slot */
};

/* One sleep, or several short ones. */
struct sleep_span {
	i64 start, end;
	i64 ns; /* asleep, in this window */
	i64 wakeup_ns, max_wakeup_ns;
	i32 slot;
	u32 wakeups;
	u16 syscall;
	u8 kind;
	bool is_short;
	u32 unused;
};
_Static_assert(sizeof(struct sleep_span) == 56, "pools/activity.py has this layout");

/* Places in `spans` count from 1. */
struct follower {
	u32 recent[3]; /* its latest spans */
	u32 woken; /* that of the sleep from which it was last woken, until it runs */
	u32 sleeps;
};

struct workers {
	bool is_on;
	struct map processes; /* those that are known to have a pool */
	VECTOR(struct sleep_span) spans;
	VECTOR(struct follower) followers; /* by slot */
	VECTOR(i32) dropped; /* the slots that were not followed to the end */
	size_t trial_sleeps;
};

struct counts {
	i64 events, late, shed, corrupt, unreported, irq_unreported, work_unreported, work_shed;
};

struct sums {
	VECTOR(struct thread_sums) threads;
	VECTOR(struct thread_rest) rest; /* by slot too */
	VECTOR(struct near_buckets) near;
	VECTOR(struct cpu_sums) cpus;
	size_t thief_room; /* of all threads */
	TABLE(struct count_row) far, work_buckets;
	TABLE(struct sleep_row) sleeps;
	irq_table thread_irqs, cpu_irqs;
	TABLE(struct stack_row) stacks;
	TABLE(struct site_row) sites;
	TABLE(struct pool_row) pools;
	VECTOR(struct item) slow; /* some of the slow items that have ended, the slowest among them */
	size_t prune_slow_at;
	i64 slow_items;
	struct history history;
	struct workers workers;
	struct counts counts;
};

#define SUMS_TABLES(X)                                                                                       \
	X(far), X(work_buckets), X(sleeps), X(thread_irqs), X(cpu_irqs), X(stacks), X(sites), X(pools)

/* As schemas/histogram.py: the exponent and the first two bits after it. */
static inline u32 bucket_of(i64 ns)
{
	if (ns <= 0)
		return 0;
	u32 zeros = __builtin_clzll(ns);
	return (63 - zeros) * 4 + ((u64)ns << zeros >> 61 & 3);
}
