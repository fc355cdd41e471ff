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

struct theft {
	i32 victim;
	struct thief thief;
};

enum histogram { ON_CPU, OFF_CPU, WAITS, HISTOGRAMS };
/* Each thread has a byte for each bucket from 64 ns to 275 s. The rest, and each carry, go to a table. */
#define FIRST_NEAR_BUCKET 24
#define NEAR_BUCKETS 128

struct longest {
	i64 ns, origin;
};

struct thread_sums {
	i64 ns[SLEEP + 1];
	i64 left_cpu; /* when it last did, if `has_left_cpu`; this outlasts the window */
	u32 switches, preemptions;
	u32 migrations;
	u16 syscall; /* that `sleep_ns` and `blocked_ns` are for, until it sleeps in another */
	bool has_left_cpu;

	i64 sleep_ns, blocked_ns, irq_ns;
	struct longest wait;
	struct thief *thieves; /* one may be there several times */
	u32 thief_room, thief_count;

	u8 padding[8]; /* to two cache lines */
};

struct near_buckets {
	u8 counts[HISTOGRAMS * NEAR_BUCKETS];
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

struct block_row {
	u64 key; /* slot */
	struct longest block;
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

struct counts {
	i64 events, late, shed, corrupt, unreported, irq_unreported, work_unreported, work_shed;
};

struct sums {
	VECTOR(struct thread_sums) threads;
	VECTOR(struct near_buckets) near; /* by slot too */
	VECTOR(struct cpu_sums) cpus;
	size_t thief_room; /* of all threads */
	TABLE(struct count_row) far, work_buckets;
	TABLE(struct sleep_row) sleeps;
	TABLE(struct block_row) blocks;
	irq_table thread_irqs, cpu_irqs;
	TABLE(struct stack_row) stacks;
	TABLE(struct site_row) sites;
	TABLE(struct pool_row) pools;
	VECTOR(struct item) slow; /* some of the slow items that have ended, the slowest among them */
	size_t prune_slow_at;
	i64 slow_items;
	struct counts counts;
};

#define SUMS_TABLES(X)                                                                                       \
	X(far) X(work_buckets) X(sleeps) X(blocks) X(thread_irqs) X(cpu_irqs) X(stacks) X(sites) X(pools)

/* As schemas/histogram.py: the exponent and the first two bits after it. */
static inline u32 bucket_of(i64 ns)
{
	if (ns <= 0)
		return 0;
	u32 zeros = __builtin_clzll(ns);
	return (63 - zeros) * 4 + ((u64)ns << zeros >> 61 & 3);
}
