/* Records in time order, as the events that the live probes would have sent. */
#pragma once

#include "record.h"

/* As collector/core/events.py and the probes declare them. */
struct event {
	int64_t time;
	uint16_t cpu;
	uint8_t kind, flags;
	uint32_t tid, other, ref;
	uint16_t group, arg;
	int16_t prio, other_prio;
};

enum event_kind {
	EVENT_SWITCH = 1,
	EVENT_RUNNING,
	EVENT_WAKEUP,
	EVENT_MIGRATE,
	EVENT_FOUND,
	EVENT_IRQ_ENTER,
	EVENT_IRQ_EXIT,
	EVENT_IDENTITY = 9,
	EVENT_NAME,
	EVENT_SWAP_TIDS,
	EVENT_FORGET,
	EVENT_WORK_QUEUE = 32,
	EVENT_PRIORITY = 48,
};
enum { FLAG_NEW = 1, PRIORITY_LENT = 1, SYSCALL_UNKNOWN = 0xFFFE };
enum { ORIGIN_TASK = 1, ORIGIN_IRQ = 3, ORIGIN_SOFTIRQ = 4 };
#define UNKNOWN_TID UINT32_MAX

/* No record gives more. */
enum { MOST_EVENTS = 20 };

/* Both are 0 if it is not known which it was. */
struct cause {
	uint32_t task, interrupt;
};

/* All zeros at a run's start. */
struct memory {
	uint32_t inside[ANY_CPU][LAYERS]; /* the interrupts that are running */
	struct known {
		struct cause waking;
		uint32_t name; /* 0 if the accounting does not know the thread */
		uint32_t block; /* the last in which it was introduced by a line's head */
	} threads[TID_LIMIT];
};

struct translator {
	const struct traits *traits;
	struct memory *memory;
	uint32_t block; /* counts from 1 */
	const struct record *record;
	uint32_t row;
	struct event *events;
	uint32_t *rows; /* each event's record */
	size_t count, room;
};

/* Goes on from `row` until `end`, or until the events might not fit. */
void translate(struct translator *translator, const struct record *records, const uint16_t *marks,
	       size_t end);

struct cause cause_of(struct translator *translator, bool raced);
/* `acting` says that the record's current task matters. */
void introduce(struct translator *translator, bool acting);

/* At the record's time and CPU. */
static inline struct event *put(struct translator *translator, struct event event)
{
	event.time = translator->record->time;
	event.cpu = translator->record->head.cpu;
	translator->rows[translator->count] = translator->row;
	translator->events[translator->count] = event;
	return &translator->events[translator->count++];
}

#define EMIT(translator, event_kind, ...) put(translator, (struct event){ .kind = event_kind, __VA_ARGS__ })
