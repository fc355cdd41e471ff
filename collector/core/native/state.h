/* What is carried from one slice to the next. A snapshot is a copy of this, and nothing else. */
#pragma once

#include "event.h"

/* A thread lives in a slot, which is reused once the window in which it exited has closed. */
enum { NOBODY = -1, IDLE = 0 };
/* State and Cause of schemas/tables/sched.py, and two states that are never stored. */
enum thread_state { UNKNOWN, RUN, WAIT, BLOCKED, SLEEP, DEAD, UNSEEN };
enum cause { BY_NOTHING, BY_SWITCH, BY_PREEMPT, BY_WAKEUP, BY_MIGRATE, BY_FORK, BY_EXIT };
/* The latest word on how a thread left a CPU. */
enum heard { NEVER_HEARD, SWITCH_REPORTED, SWITCHES_COUNTED };

#define NEVER (-(1ll << 62)) /* a time that has not come, or was not seen */

struct thread {
	/* What every event needs fills one cache line. */
	struct event record; /* the event that began its state */
	i64 since; /* accounted up to here; for a dead thread, when it exited */
	u32 open; /* its latest interval in this slice, from 1; 0 if it has none */
	u32 pid, name;
	u32 switches; /* the kernel's count, if SWITCHES_COUNTED */
	u16 cpu;
	u8 state, heard;
	bool active; /* it has an interval in this window */
	bool doubted, in_span;
	bool may_have_stack; /* at some time in this slice */

	u64 id; /* never reused; 0 in a free slot */
	i64 first_seen;
	i64 identified; /* when an IDENTITY event last spoke of it */
	i64 confirmed; /* the latest cut at which the kernel confirmed its stay */
	i64 stalled_from; /* the start of its last stay that was reported as a stall */
	i64 left_at; /* while `in_span`, when it left the CPU, and how */
	u32 stack;
	u32 tid, birth;
	u16 span_syscall;
	u8 span_state;
	bool kernel : 1, user : 1; /* an imported thread may be neither */
	bool ksoftirqd : 1;
	bool forked : 1; /* in this window */
	bool swapped_out : 1; /* it is a leader that lost its tid to an exec */
};
_Static_assert(sizeof(struct thread) == 2 * CACHE_LINE, "see its first comment");

struct name {
	char comm[16];
	u32 named, cpu_cgroup; /* as in IDENTITY */
	u32 identified; /* whether those are known */
	u32 family; /* as in FAMILY */
	u32 serial; /* unlike its index, this never changes */
};

/* An interrupt that goes on past a cut. */
struct open_interrupt {
	u32 source; /* 0 if there is none */
	i64 entered, own_ns, parts_ns;
};

struct cpu {
	i32 holder;
	u32 gaps; /* those that it is inside */
	struct open_interrupt inside[LAYERS];
	u64 just_queued; /* the item that its latest work event queued, if that did */
};

/* On PREEMPT_RT a softirq can be switched out, and resumes with its thread. */
struct suspended_softirq {
	i32 slot;
	u32 source, cpu;
	u32 span; /* its latest part, from 1, if that is in this slice */
	i64 parts_ns;
};

/* Outcome and MOMENTS of schemas/tables/workqueues.py. */
enum outcome { PENDING, STARTED, FINISHED, CANCELLED, LOST };
enum moment { AS_QUEUED, AS_STARTED, AS_FINISHED, MOMENTS };

/* One queueing of one work item. */
struct item {
	u64 item, work;
	i64 queued, activated, started;
	i64 until; /* how far it has been followed */
	i64 on_cpu_ns, blocked_ns, preempted_ns;
	u64 thread; /* its worker, as are `slot`, `tid`, `cpu` and `comm` */
	i32 slot;
	u32 tid, queuer_tid;
	char comm[16], queuer_comm[16];
	u16 cpu, queuer_cpu, site, pool;
	u16 workers[MOMENTS], idle[MOMENTS], backlog[MOMENTS];
	u8 flags, outcome;
	u8 doubts; /* how many questions in a row could not find it queued */
	bool held, held_counted;
	bool outlasted; /* a window closed on it when it was old enough to be slow */
	/* For one slice only. Items are numbered from 1. */
	u8 levels;
	u32 superseded, next_run;
};

struct state {
	i64 position; /* accounted up to here */
	bool follows_stacks, follows_work, sees_activations, gets_answers;

	VECTOR(struct thread) threads;
	VECTOR(i32) free_slots; /* the highest first */
	VECTOR(i32) awake; /* the threads that were left running, waiting or blocked */
	struct map slots, exited; /* by tid; the second is for this window */
	VECTOR(struct name) names;
	struct map name_index;
	u64 last_id;
	u32 last_serial;

	VECTOR(struct cpu) cpus;
	VECTOR(struct suspended_softirq) suspended;
	VECTOR(u32) throttled; /* run queues: CPU << 16 | group */

	VECTOR(struct item) items;
	VECTOR(u32) functions; /* by site; 0 if not known */
	u64 last_item;
};

#define STATE_VECTORS(X)                                                                                     \
	X(threads), X(free_slots), X(awake), X(slots.entries), X(exited.entries), X(names),                  \
		X(name_index.entries), X(cpus), X(suspended), X(throttled), X(items), X(functions)
