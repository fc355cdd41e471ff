/* The record and its marks, as records.py and marks.py declare them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TID_LIMIT = 1 << 23, CPU_LIMIT = 8192, NO_CPU = 0xFFFF, NO_PRIO = 0x7FFF, NO_TID = -1 };
/* A table by CPU has this many rows, so that no 16-bit field can point outside it. */
enum { ANY_CPU = 1 << 16 };

struct head {
	uint16_t cpu, context;
	int32_t current;
	uint32_t current_name, pid;
};

struct body {
	uint8_t kind, flags;
	uint16_t arg;
	int16_t prio, other_prio;
	uint32_t tid, other, name, other_name;
	uint64_t ref, wide;
};

struct record {
	int64_t time, order;
	struct head head;
	struct body body;
};

enum kind {
	UNREADABLE,
	SKIPPED,
	SWITCH,
	WAKING,
	WAKEUP,
	WAKEUP_NEW,
	MIGRATE,
	NEW_TASK,
	FORK,
	RENAME,
	EXEC,
	IRQ_ENTER,
	IRQ_EXIT,
	SET_PRIO,
	WORK_QUEUE,
	WORK_ACTIVATE,
	WORK_START,
	WORK_END,
	LOST,
	FOUND,
	SEEN,
	FORGET,
};
enum context { IN_UNKNOWN, IN_TASK, IN_SOFTIRQ, IN_HARD_IRQ };
enum { STATE_R = 0, STATE_X = 7 };
enum { LAYER_SOFTIRQ = 1, LAYER_VECTOR, LAYER_DEVICE, LAYERS, LAYER_SHIFT = 24 };

enum mark {
	SIGHTING = 1 << 0,
	HOLDER_UNKNOWN = 1 << 1,
	UNKNOWN = 1 << 2,
	UNKNOWN_IF_CPUS_MISSING = 1 << 3,
	OPEN_ENDED = 1 << 4,
	REDUNDANT = 1 << 5,
	CPU_UNKNOWN = 1 << 6,
	RACED = 1 << 7,
	RESUMES = 1 << 8,
	UNPAIRED = 1 << 9,
	MISSED_SWITCH = 1 << 11,
	MISSED_WAKEUP = 1 << 12,
	MISSED_EXIT = 1 << 13,
};

/* What the later passes need to know of the whole trace: `Survey.traits`. */
struct traits {
	uint32_t kinds, layers; /* a bit for each that it has */
	bool has_switches, trusts_current, knows_irq_context, has_several_cpus;
};

static inline bool has_kind(const struct traits *traits, enum kind kind)
{
	return traits->kinds >> kind & 1;
}

/* Whether it enters or leaves an interrupt of a kind that the trace has whole. */
static inline bool is_edge(const struct traits *traits, const struct body *body)
{
	uint64_t layer = body->ref >> LAYER_SHIFT;

	return (body->kind == IRQ_ENTER || body->kind == IRQ_EXIT) && layer < LAYERS &&
	       traits->layers >> layer & 1;
}

static inline bool is_work(const struct body *body)
{
	return body->kind >= WORK_QUEUE && body->kind <= WORK_END;
}

static inline bool swaps_tids(const struct body *body)
{
	return body->kind == EXEC && body->tid != body->other;
}
