/* The event, as events.py defines and explains it. */
#pragma once

#include "containers.h"

enum kind {
	SWITCH = 1,
	RUNNING,
	WAKEUP,
	MIGRATE,
	FOUND,
	IRQ_ENTER,
	IRQ_EXIT,
	THROTTLE,
	IDENTITY,
	NAME,
	SWAP_TIDS,
	FORGET,
	CHECK,
	WAKING,
	FAMILY,
	STACK_READ = 16,
	WORK_SITE,
	WORK_ANSWER,
	WORK_QUEUE = 32,
	WORK_ACTIVATE,
	WORK_START,
	WORK_END,
	FIRST_FOREIGN_KIND, /* those that only Python knows */
};
enum flag { NEW = 1, KERNEL = 2, WHOLE_PROCESS = 4, IF_UNKNOWN = 8, USER = 16, NO_FAMILY = 32 };
enum sleep_key { MUTEX_KEY = 0x100, TIMED_KEY = 0x200, FOR_WORK_KEY = 0x400 };
/* SleepKind of schemas/tables/sched.py. */
enum sleep_kind { PLAIN_SLEEP, TIMED_SLEEP, MUTEX_SLEEP, FOR_WORK_SLEEP, UNSEEN_SLEEP, BLOCKED_SLEEP };
#define JOINED 2 /* a WAKEUP that has been given its WAKING's waker */
enum task_state { TASK_R, TASK_S, TASK_D, TASK_X = 7 };
enum layer { SOFTIRQ = 1, LAYERS = 4 };

#define LAYER_SHIFT 24
#define SYSCALL_NONE 0xFFFF
#define NO_CPU 0xFFFF
#define NO_PRIO 0x7FFF
#define NICE_0 120
#define UNKNOWN_TID 0xFFFFFFFF
#define MOST_CPUS 16384

struct event {
	i64 time;
	u16 cpu;
	u8 kind, flags;
	u32 tid;
	union {
		struct {
			u32 other, ref;
			u16 group, arg;
			i16 prio, other_prio;
		};
		struct {
			u64 work;
			u16 site, pool, workers, idle;
		};
		u32 words[4];
		u64 wide[2];
		char text[16];
	};
};
_Static_assert(sizeof(struct event) == 32, "events.py has this size");

static inline bool is_note(u8 kind)
{
	return kind >= STACK_READ && kind <= WORK_ANSWER;
}

/* Of the sleep or block that it began. */
static inline u8 sleep_kind_of(const struct event *event)
{
	if (event->flags == TASK_D || event->kind != SWITCH)
		return event->flags == TASK_D ? BLOCKED_SLEEP : UNSEEN_SLEEP;
	if (event->group & TIMED_KEY)
		return TIMED_SLEEP;
	return event->group == MUTEX_KEY      ? MUTEX_SLEEP
	       : event->group == FOR_WORK_KEY ? FOR_WORK_SLEEP
					      : PLAIN_SLEEP;
}

/* The highest CPU that it names. */
static inline u32 highest_cpu(const struct event *event)
{
	bool names_one = (event->kind == WAKEUP || event->kind == MIGRATE || event->kind == THROTTLE) &&
			 event->arg != NO_CPU;

	return names_one ? MAX(event->cpu, event->arg) : event->cpu;
}

/* Everything else may rely on this. */
static inline bool is_sound(const struct event *event)
{
	u8 kind = event->kind;
	u32 layer = event->ref >> LAYER_SHIFT;

	if (!kind || (kind > WORK_ANSWER && kind < WORK_QUEUE) || highest_cpu(event) >= MOST_CPUS)
		return false;
	if (kind == SWITCH || kind == FOUND)
		return event->flags <= TASK_X;
	bool has_source =
		kind == IRQ_ENTER || kind == IRQ_EXIT || ((kind == WAKEUP || kind == WAKING) && event->ref);
	return !has_source || (layer && layer < LAYERS);
}

/* Whether it is of a kind that probes often write, sound, and queues a thread on none but these CPUs.
 * This has no branch, since the kinds come in no order. */
static inline bool is_plain(const struct event *event, u32 cpus)
{
	enum { FIRST_SOURCE = SOFTIRQ << LAYER_SHIFT, SOURCES = (LAYERS - 1) << LAYER_SHIFT };
	static const struct rule {
		u32 first_ref, refs, also_ref;
		u16 flags_below, cpu_mask;
	} RULES[256] = {
		[SWITCH] = { 1, UINT32_MAX, 0, TASK_X + 1, 0 },
		[WAKING] = { FIRST_SOURCE, SOURCES, 0, 1, 0 },
		[WAKEUP] = { FIRST_SOURCE, SOURCES, 0, 2 * JOINED, 0xFFFF },
		[MIGRATE] = { 0, 0, 0, 1, 0xFFFF },
		[IRQ_ENTER] = { FIRST_SOURCE, SOURCES, FIRST_SOURCE, 1, 0 },
		[IRQ_EXIT] = { FIRST_SOURCE, SOURCES, FIRST_SOURCE, 2, 0 },
	};
	const struct rule *rule = &RULES[event->kind];
	bool ref_fits = (event->ref - rule->first_ref < rule->refs) | (event->ref == rule->also_ref);

	return ref_fits & (event->flags < rule->flags_below) & ((u32)(event->arg & rule->cpu_mask) < cpus);
}
