/* A slice's events, packed for the flight recorder. They never leave the process, so the format may change.
 *
 * An event's shape is all of it but its time and the low bits of its tids. Few shapes are common, so an event
 * mostly names one that has been seen. Its second tid is mostly that of the thread on its CPU, and is left
 * out.
 *
 *   slice  its header, the CPUs and threads that later events proved false, and its events
 *   event  32 bits of head; the first tid's low 16 bits; the second's, if the head says so; with many CPUs,
 * the low byte of `cpu` and of a wake-up's `arg`; and if the head says so, its whole shape and its time */
#include "core.h"

#define SHAPE_BITS 12
#define HAS_SECOND (1 << SHAPE_BITS)
#define DELAY_SHIFT (SHAPE_BITS + 1)
/* In place of the time since the last event. That then follows: alone, or as a whole time after a new shape.
 */
#define NEW_SHAPE (UINT32_MAX >> DELAY_SHIFT)
#define LONG_DELAY (NEW_SHAPE - 1)
#define FEW_CPUS 8 /* up to so many are left in the shapes */
#define MOST_EVENT_BYTES (10 + sizeof(struct event))
#define LONGEST_SLICE_NS (1ll << 41)

struct header {
	u64 checksum; /* of all that follows */
	i64 start, end, window_start;
	u32 disowned, refuted;
	u16 cpus;
	u8 closes_window, wakes_sleepers;
} __attribute__((packed));

/* An event's last three words. */
struct shape {
	u64 header, threads, rest;
};

struct model {
	struct shape shapes[1 << SHAPE_BITS];
	u32 running[]; /* by CPU */
};

static struct model *new_model(size_t cpus)
{
	size_t bytes = sizeof(struct model) + cpus * sizeof(u32);

	return memset(allocate(bytes), 0, bytes);
}

static inline u8 *put(u8 *to, const void *from, size_t bytes)
{
	return bytes ? (u8 *)memcpy(to, from, bytes) + bytes : to;
}

/* This uses masks where it could branch, since the kinds come in no order. */
static inline u32 expected_second(u32 running, u8 kind, u32 ref)
{
	return running & -(u32)((kind == SWITCH) | ((kind == WAKEUP) & !ref));
}

static inline __attribute__((always_inline)) u8 *
put_event(u8 *to, struct model *model, const struct event *event, i64 last, bool many_cpus)
{
	u32 *running = &model->running[event->cpu];
	u32 swap = (event->tid ^ event->other) & -(u32)(event->kind == SWITCH);
	u32 first = event->tid ^ swap, second = event->other ^ swap, low_half;
	bool has_second = second != expected_second(*running, event->kind, event->ref);

	memcpy(&low_half, &event->cpu, sizeof(low_half));
	struct shape shape = { low_half | (u64)(first >> 16) << 48,
			       (u64)event->ref << 32 | (second & 0xFFFF0000 & -(u32)has_second),
			       event->wide[1] };
	*running = event->kind == SWITCH ? first : *running;
	u8 *head_at = to;
	u32 tids = (u16)first | second << 16;
	memcpy(to + 4, &tids, sizeof(tids));
	to += 6 + 2 * has_second;
	if (many_cpus) {
		*to++ = event->cpu;
		*to++ = event->kind == WAKEUP ? event->arg : 0;
		shape.header ^= to[-2];
		shape.rest ^= to[-1] << 16;
	}

	u64 delay = event->time - last;
	u32 place = ((shape.header ^ shape.threads << 1 ^ shape.threads >> 32 << 4) * 0x9E3779B97F4A7C15ull +
		     shape.rest * 0xC2B2AE3D27D4EB4Full) >>
		    (64 - SHAPE_BITS);
	struct shape *known = &model->shapes[place];
	if (RARELY((known->header ^ shape.header) | (known->threads ^ shape.threads) |
		   (known->rest ^ shape.rest) | (delay >> 32))) {
		*known = shape;
		to = put(put(to, known, sizeof(*known)), &event->time, sizeof(event->time));
		delay = NEW_SHAPE;
	} else if (RARELY(delay >= LONG_DELAY)) {
		to = put(to, &(u32){ delay }, sizeof(u32));
		delay = LONG_DELAY;
	}
	u32 head = place | has_second * HAS_SECOND | delay << DELAY_SHIFT;
	memcpy(head_at, &head, sizeof(head));
	return to;
}

u64 tape_checksum(const u8 *packed, size_t bytes)
{
	u64 sum = bytes, sum_of_sums = 0, word;

	for (size_t at = sizeof(word); at < bytes; at += sizeof(word)) {
		word = 0;
		if (bytes - at >= sizeof(word))
			memcpy(&word, packed + at, sizeof(word));
		else
			memcpy(&word, packed + at, bytes - at);
		sum_of_sums += sum += word;
	}
	return sum ^ sum_of_sums * 0x9E3779B97F4A7C15ull;
}

void tape_pack(struct core *core, struct output *out)
{
	const struct slice *slice = &core->slice;
	struct header header = { 0,
				 slice->start,
				 slice->cut.end,
				 slice->cut.window_start,
				 slice->disowned.count,
				 slice->refuted.count,
				 core->state.cpus.count,
				 slice->cut.closes_window,
				 slice->cut.wakes_sleepers };

	RESERVE(core->packed, sizeof(header) + BYTES(slice->disowned) + BYTES(slice->refuted) +
				      MOST_EVENT_BYTES * slice->events.count);
	u8 *to = put(core->packed.at, &header, sizeof(header));
	to = put(to, slice->disowned.at, BYTES(slice->disowned));
	to = put(to, slice->refuted.at, BYTES(slice->refuted));
	struct model *model = new_model(header.cpus);
	const struct event *event = slice->events.at, *end = event + slice->events.count;
	i64 last = slice->start;
	if (header.cpus > FEW_CPUS)
		for (; event < end; last = event++->time)
			to = put_event(to, model, event, last, true);
	else
		for (; event < end; last = event++->time)
			to = put_event(to, model, event, last, false);
	free(model);
	header.checksum = tape_checksum(core->packed.at, to - core->packed.at);
	put(core->packed.at, &header, sizeof(header));
	out->table = "tape";
	output_lend(out, "bytes", "u1", core->packed.at, to - core->packed.at);
}

/* Once it is `damaged` it gives only zeros. */
struct reader {
	const u8 *next;
	size_t left;
	bool damaged;
};

static inline void get(struct reader *from, void *to, size_t bytes)
{
	if ((from->damaged |= bytes > from->left)) {
		memset(to, 0, bytes);
		return;
	}
	memcpy(to, from->next, bytes);
	from->next += bytes;
	from->left -= bytes;
}

/* `event` holds the one before it. */
static void get_event(struct reader *from, struct model *model, const struct header *header,
		      struct event *event)
{
	u32 head;
	u16 tids[2] = { 0 };
	u8 cpus[2] = { 0 };

	get(from, &head, sizeof(head));
	get(from, tids, head & HAS_SECOND ? 4 : 2);
	if (header->cpus > FEW_CPUS)
		get(from, cpus, sizeof(cpus));
	struct shape *shape = &model->shapes[head & (HAS_SECOND - 1)];
	i64 last = event->time;
	u32 delay = head >> DELAY_SHIFT;
	if (delay == LONG_DELAY)
		get(from, &delay, sizeof(delay));
	event->time = (u64)last + delay;
	if (head >> DELAY_SHIFT == NEW_SHAPE) {
		get(from, shape, sizeof(*shape));
		get(from, &event->time, sizeof(event->time));
	}
	event->cpu = shape->header ^ cpus[0];
	event->kind = shape->header >> 16;
	event->flags = shape->header >> 24;
	event->ref = shape->threads >> 32;
	event->wide[1] = shape->rest ^ cpus[1] << 16;
	if ((from->damaged |= event->time < last || event->time >= header->end || !is_sound(event) ||
			      highest_cpu(event) >= header->cpus))
		return;
	u32 *running = &model->running[event->cpu], first = shape->header >> 32 | tids[0];
	u32 second = head & HAS_SECOND ? (u32)shape->threads | tids[1]
				       : expected_second(*running, event->kind, event->ref);
	event->tid = event->kind == SWITCH ? second : first;
	event->other = event->kind == SWITCH ? first : second;
	*running = event->kind == SWITCH ? first : *running;
}

static bool follows(const struct header *header, i64 position)
{
	return header->start == position && header->end > position &&
	       header->end - position < LONGEST_SLICE_NS && header->window_start <= position &&
	       header->window_start > position - LONGEST_SLICE_NS && header->cpus &&
	       header->cpus <= MOST_CPUS;
}

/* Makes these bytes the core's slice, unless they are damaged. */
bool tape_unpack(struct core *core, const u8 *packed, size_t bytes)
{
	struct slice *slice = &core->slice;
	struct queue *queue = &core->queue;
	struct reader from = { packed, bytes, false };
	struct header header;

	get(&from, &header, sizeof(header));
	if (header.checksum != tape_checksum(packed, bytes) || !follows(&header, slice->start))
		return false;
	slice->cut = (struct cut){ .end = header.end,
				   .window_start = header.window_start,
				   .closes_window = header.closes_window,
				   .wakes_sleepers = header.wakes_sleepers };
	while (slice->disowned.count < header.disowned && !from.damaged) {
		get(&from, PUSH(slice->disowned), sizeof(u32));
		from.damaged |= *LAST(slice->disowned) >= header.cpus;
	}
	while (slice->refuted.count < header.refuted && !from.damaged)
		get(&from, PUSH(slice->refuted), sizeof(u32));

	struct model *model = new_model(header.cpus);
	struct event event = { .time = slice->start };
	queue->first = queue->events.count = 0;
	while (from.left && !from.damaged) {
		get_event(&from, model, &header, &event);
		*PUSH(queue->events) = event;
	}
	free(model);
	slice->events.at = queue->events.at;
	slice->events.count = queue->events.count;
	slice->later.count = queue->events.count = 0;
	if (!from.damaged)
		cpus_include(&core->state, header.cpus);
	return !from.damaged;
}
