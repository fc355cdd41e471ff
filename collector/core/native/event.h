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
	STACK_READ = 16,
	WORK_SITE,
	WORK_ANSWER,
	WORK_QUEUE = 32,
	WORK_ACTIVATE,
	WORK_START,
	WORK_END,
	FIRST_FOREIGN_KIND, /* those that only Python knows */
};
enum flag { NEW = 1, KERNEL = 2, WHOLE_PROCESS = 4, IF_UNKNOWN = 8, USER = 16 };
enum task_state { TASK_R, TASK_S, TASK_D, TASK_X = 7 };
enum layer { SOFTIRQ = 1, LAYERS = 4 };

#define LAYER_SHIFT 24
#define SYSCALL_NONE 0xFFFF
#define NO_CPU 0xFFFF
#define NO_PRIO 0x7FFF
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

static inline bool is_among(u8 kind, u32 kinds)
{
	return (kind < 32) & (kinds >> (kind & 31));
}

/* The highest CPU that it names. */
static inline u32 highest_cpu(const struct event *event)
{
	bool names_one =
		is_among(event->kind, 1 << WAKEUP | 1 << MIGRATE | 1 << THROTTLE) & (event->arg != NO_CPU);
	u16 named = event->arg * names_one;

	return MAX(event->cpu, named);
}

/* Everything else may rely on this. It has no branches, since the kinds come in no order. */
static inline bool is_sound(const struct event *event)
{
	u8 kind = event->kind;
	bool unknown_kind = is_among(kind, 1 | 1 << 15 | ~0u << (WORK_ANSWER + 1));
	bool bad_state = is_among(kind, 1 << SWITCH | 1 << FOUND) & (event->flags > TASK_X);
	bool bad_layer = is_among(kind, 1 << IRQ_ENTER | 1 << IRQ_EXIT) &
			 ((event->ref >> LAYER_SHIFT) - 1 >= LAYERS - 1);
	bool bad_source = is_among(kind, 1 << WAKEUP | 1 << WAKING) & (event->ref >> LAYER_SHIFT >= LAYERS);

	return !(unknown_kind | bad_state | bad_layer | bad_source | (highest_cpu(event) >= MOST_CPUS));
}
