/* A slice's events, packed for the flight recorder. They never leave the process, so the format may change.
 *
 * An event's shape is all of it but its time, CPU and threads. Few shapes are common, so an event mostly
 * names one that has been seen. Its threads are mostly those that its CPU's earlier events lead one to
 * expect.
 *
 *   slice  varints: length, start less the window's, flags, CPUs, and two counted lists; then the events
 *   event  16 bits of head; a varint of time since the last; then whatever the head says is new */
#include "core.h"

#define SHAPE_BITS 11
#define LONGEST_SLICE_NS (1ll << 41)
#define MOST_EVENT_BYTES 48

enum head {
	NEW_SHAPE = 1 << SHAPE_BITS,
	NEW_CPU = NEW_SHAPE << 1,
	NEW_TID = NEW_SHAPE << 2,
	NEW_OTHER = NEW_SHAPE << 3
};

struct shape {
	u64 wide[2];
	u16 kind_and_flags;
} __attribute__((packed));

struct expected {
	u32 running, woken, named; /* tids; a new one is written as its difference from the last */
};

struct model {
	struct shape shapes[1 << SHAPE_BITS];
	struct expected cpus[];
};

static struct model *new_model(size_t cpus)
{
	size_t bytes = sizeof(struct model) + cpus * sizeof(struct expected);

	return memset(allocate(bytes), 0, bytes);
}

/* These use masks where they could branch, since the kinds come in no order. */
static inline u32 expected_tid(const struct expected *expected, u8 kind)
{
	return expected->running & -(u32)(kind == SWITCH);
}

static inline u32 expected_other(const struct expected *expected, u8 kind)
{
	return (expected->woken & -(u32)(kind == SWITCH)) | (expected->running & -(u32)(kind == WAKEUP));
}

static inline void learn(struct expected *expected, const struct event *event)
{
	u32 switched = -(u32)(event->kind == SWITCH),
	    woke_here = -(u32)((event->kind == WAKEUP) & (event->arg == event->cpu));

	expected->running = (event->other & switched) | (expected->running & ~switched);
	expected->woken = (event->tid & woke_here) | (expected->woken & ~(woke_here | switched));
}

/* What is taken out of an event's payload to leave its shape. Most wake-ups are for their own CPU. */
static inline u64 own_cpu(u8 kind, u16 cpu)
{
	return (u64)cpu << 16 & -(u64)(kind == WAKEUP);
}

static inline u8 *put_varint(u8 *to, u64 value)
{
	if (RARELY(value >> 28)) {
		for (; value > 0x7F; value >>= 7)
			*to++ = value | 0x80;
		*to++ = value;
		return to;
	}
	u32 more = (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21);
	u32 spread =
		(value & 0x7F) | (value << 1 & 0x7F00) | (value << 2 & 0x7F0000) | (value << 3 & 0x7F000000);
	spread |= 0x808080 & ((1u << 8 * more) - 1);
	memcpy(to, &spread, sizeof(spread));
	return to + more + 1;
}

static inline u8 *put_tid(u8 *to, struct expected *expected, u32 tid)
{
	u32 difference = tid - expected->named;

	expected->named = tid;
	return put_varint(to, difference << 1 ^ -(difference >> 31));
}

static inline u8 *put_event(u8 *to, struct model *model, const struct event *event, const struct event *last)
{
	struct expected *expected = &model->cpus[event->cpu];
	u8 kind = event->kind, *head_at = to;
	u32 other = event->other & -(u32)(kind <= WAKEUP);
	struct shape shape = { { event->wide[0] ^ other, event->wide[1] ^ own_cpu(kind, event->cpu) },
			       kind | event->flags << 8 };
	u64 hash = (shape.wide[0] + shape.kind_and_flags) * 0x9E3779B97F4A7C15ull +
		   shape.wide[1] * 0xC2B2AE3D27D4EB4Full;
	u16 head = hash >> (64 - SHAPE_BITS);
	struct shape *known = &model->shapes[head];

	to = put_varint(to + sizeof(head), event->time - last->time);
	if (RARELY((known->wide[0] ^ shape.wide[0]) | (known->wide[1] ^ shape.wide[1]) |
		   (known->kind_and_flags ^ shape.kind_and_flags))) {
		head |= NEW_SHAPE;
		*known = shape;
		to = (u8 *)memcpy(to, &shape, sizeof(shape)) + sizeof(shape);
	}
	if (event->cpu != last->cpu) {
		head |= NEW_CPU;
		to = put_varint(to, event->cpu);
	}
	if (event->tid != expected_tid(expected, kind)) {
		head |= NEW_TID;
		to = put_tid(to, expected, event->tid);
	}
	if (other != expected_other(expected, kind)) {
		head |= NEW_OTHER;
		to = put_tid(to, expected, other);
	}
	learn(expected, event);
	memcpy(head_at, &head, sizeof(head));
	return to;
}

static u8 *put_list(u8 *to, const u32 *numbers, size_t count)
{
	to = put_varint(to, count);
	while (count--)
		to = put_varint(to, *numbers++);
	return to;
}

void tape_pack(struct core *core, struct output *out)
{
	const struct slice *slice = &core->slice;
	const struct event before = { .time = slice->start }, *last = &before;

	RESERVE(core->packed,
		MOST_EVENT_BYTES * (2 + slice->events.count + slice->disowned.count + slice->refuted.count));
	u8 *to = put_varint(core->packed.at, slice->cut.end - slice->start);
	to = put_varint(to, slice->start - slice->cut.window_start);
	to = put_varint(to, slice->cut.closes_window | slice->cut.wakes_sleepers << 1);
	to = put_varint(to, core->state.cpus.count);
	to = put_list(to, slice->disowned.at, slice->disowned.count);
	to = put_list(to, slice->refuted.at, slice->refuted.count);
	struct model *model = new_model(core->state.cpus.count);
	EACH(event, slice->events) {
		to = put_event(to, model, event, last);
		last = event;
	}
	free(model);
	out->table = "tape";
	memcpy(output_column(out, "bytes", "u1", to - core->packed.at), core->packed.at,
	       to - core->packed.at);
}

/* Once it is `damaged` it gives only zeros. */
struct reader {
	const u8 *next;
	size_t left;
	bool damaged;
};

static void get_bytes(struct reader *from, void *to, size_t count)
{
	if ((from->damaged |= count > from->left)) {
		memset(to, 0, count);
		return;
	}
	memcpy(to, from->next, count);
	from->next += count;
	from->left -= count;
}

static inline u64 get_below(struct reader *from, u64 limit)
{
	u64 value = 0;
	u8 byte = 0x80;

	for (u32 shift = 0; byte & 0x80 && shift < 63; shift += 7) {
		get_bytes(from, &byte, 1);
		value |= (u64)(byte & 0x7F) << shift;
	}
	return (from->damaged |= byte & 0x80 || value >= limit) ? 0 : value;
}

static u32 get_tid(struct reader *from, struct expected *expected)
{
	u32 folded = get_below(from, 1ull << 32);

	return expected->named += folded >> 1 ^ -(folded & 1);
}

/* `event` holds the one before it. */
static void get_event(struct reader *from, struct model *model, struct event *event, i64 end, size_t cpus)
{
	u16 head;

	get_bytes(from, &head, sizeof(head));
	struct shape *shape = &model->shapes[head & (NEW_SHAPE - 1)];
	event->time += get_below(from, end - event->time);
	if (head & NEW_SHAPE)
		get_bytes(from, shape, sizeof(*shape));
	if (head & NEW_CPU)
		event->cpu = get_below(from, cpus);
	struct expected *expected = &model->cpus[event->cpu];
	event->kind = shape->kind_and_flags;
	event->flags = shape->kind_and_flags >> 8;
	event->tid = head & NEW_TID ? get_tid(from, expected) : expected_tid(expected, event->kind);
	event->wide[0] = shape->wide[0] ^
			 (head & NEW_OTHER ? get_tid(from, expected) : expected_other(expected, event->kind));
	event->wide[1] = shape->wide[1] ^ own_cpu(event->kind, event->cpu);
	learn(expected, event);
	from->damaged |= !is_sound(event) || highest_cpu(event) >= cpus;
}

/* Makes these bytes the core's slice, unless they are damaged. */
bool tape_unpack(struct core *core, const u8 *packed, size_t bytes)
{
	struct slice *slice = &core->slice;
	struct queue *queue = &core->queue;
	struct reader from = { packed, bytes, false };

	slice->cut = (struct cut){ .end = slice->start +
					  get_below(&from, MIN(LONGEST_SLICE_NS, INT64_MAX - slice->start)) };
	slice->cut.window_start = slice->start - get_below(&from, LONGEST_SLICE_NS);
	u32 flags = get_below(&from, 4);
	slice->cut.closes_window = flags & 1;
	slice->cut.wakes_sleepers = flags & 2;
	size_t cpus = get_below(&from, MOST_CPUS + 1);
	if (from.damaged || !cpus || slice->cut.end == slice->start)
		return false;
	for (u64 left = get_below(&from, from.left); left; left--)
		*PUSH(slice->disowned) = get_below(&from, cpus);
	for (u64 left = get_below(&from, from.left); left; left--)
		*PUSH(slice->refuted) = get_below(&from, INT32_MAX);

	struct model *model = new_model(cpus);
	struct event event = { .time = slice->start };
	queue->first = queue->events.count = 0;
	while (from.left && !from.damaged) {
		get_event(&from, model, &event, slice->cut.end, cpus);
		*PUSH(queue->events) = event;
	}
	free(model);
	slice->events.at = queue->events.at;
	slice->events.count = queue->events.count;
	slice->later.count = queue->events.count = 0;
	if (!from.damaged)
		cpus_include(&core->state, cpus);
	return !from.damaged;
}
