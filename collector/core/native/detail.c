/* A slice as the columns of its detail. Names are left to Python. */
#include "core.h"

static bool is_stored(const struct interval *interval)
{
	return interval->state < DEAD && interval->end > interval->start;
}

static bool was_woken(const struct interval *interval)
{
	return interval->began == BY_WAKEUP || interval->began == BY_FORK;
}

static bool is_in_call(const struct interval *interval)
{
	return interval->state >= BLOCKED || (interval->state == WAIT && interval->record->kind == SWITCH);
}

/* By thread and then time, which compresses best. */
static void export_intervals(struct core *core, struct output *out)
{
	const struct slice *slice = &core->slice;
	VECTOR(u32) places = { 0 };
	VECTOR(struct interval) rows = { 0 };

	EXTEND(places, core->state.threads.count + 1);
	EACH(interval, slice->intervals)
		places.at[interval->slot + 1] += is_stored(interval);
	for (size_t slot = 1; slot < places.count; slot++)
		places.at[slot] += places.at[slot - 1];
	RESERVE(rows, *LAST(places));
	rows.count = *LAST(places);
	EACH(interval, slice->intervals)
		if (is_stored(interval))
			rows.at[places.at[interval->slot]++] = *interval;

	out->table = "intervals";
	COLUMN(out, rows, slot);
	COLUMN(out, rows, start);
	COLUMN(out, rows, state);
	COLUMN(out, rows, began);
	COLUMN(out, rows, ended);
	COLUMN_OF(out, "duration_ns", rows, (u64)(row->end - row->start));
	COLUMN_OF(out, "cpu", rows, (u16)(row->state == UNKNOWN ? NO_CPU : row->cpu));
	COLUMN_OF(out, "earlier_ns", rows, (u64)(row->state == UNKNOWN ? 0 : row->start - origin_of(row)));
	COLUMN_OF(out, "irq_ns", rows,
		  (u64)(row->state == RUN ? slice->timelines.at[row->cpu].segments.at[row->link].irq_ns : 0));
	COLUMN_OF(out, "throttled_ns", rows,
		  (u64)(slice->throttles.count && row->state == WAIT ? throttles_during(slice, row) : 0));
	COLUMN_OF(out, "prio", rows,
		  (i16)(row->state == UNKNOWN ? NO_PRIO
			: row->state == RUN   ? row->record->other_prio
					      : row->record->prio));
	COLUMN_OF(out, "task_state", rows, (u32)(row->state >= BLOCKED ? row->record->flags : 0));
	COLUMN_OF(out, "sleep_kind", rows, (u8)(row->state >= BLOCKED ? sleep_kind_of(row->record) : 0));
	COLUMN_OF(out, "syscall", rows, (u16)(is_in_call(row) ? row->record->arg : SYSCALL_NONE));
	COLUMN_OF(out, "waker", rows,
		  was_woken(row) ? slice->actors.at[row->record - slice->events.at].other : IDLE);
	COLUMN_OF(out, "waker_source", rows, was_woken(row) ? row->record->ref : 0);
	free(places.at);
	free(rows.at);
}

struct interrupt {
	const struct span *span;
	i32 holder;
	u16 cpu;
};

static void export_interrupts(const struct slice *slice, struct output *out)
{
	VECTOR(struct interrupt) rows = { 0 };

	EACH(timeline, slice->timelines)
		for (u32 layer = SOFTIRQ; layer < LAYERS; layer++)
			EACH(span, timeline->spans)
				if (span->ended && span->source >> LAYER_SHIFT == layer)
					*PUSH(rows) = (struct interrupt){
						span, timeline->segments.at[span->segment].holder,
						timeline - slice->timelines.at
					};
	out->table = "interrupts";
	COLUMN(out, rows, cpu);
	COLUMN_OF(out, "slot", rows, MAX(row->holder, IDLE));
	COLUMN_OF(out, "start", rows, row->span->entered);
	COLUMN_OF(out, "source", rows, row->span->source);
	COLUMN_OF(out, "handled", rows, row->span->handled);
	COLUMN_OF(out, "duration_ns", rows, row->span->end - row->span->entered);
	COLUMN_OF(out, "nested_ns", rows,
		  row->span->end - row->span->entered - row->span->own_ns - row->span->earlier_ns);
	free(rows.at);
}

struct cpu_span {
	i64 start, duration_ns;
	u16 cpu;
	bool known;
};

/* One row for each CPU, and more only where its holder is not known. */
static void export_cpu_spans(const struct slice *slice, struct output *out)
{
	VECTOR(struct cpu_span) rows = { 0 };

	EACH(timeline, slice->timelines) {
		for (size_t at = 0; at < timeline->segments.count; at++) {
			const struct segment *segment = &timeline->segments.at[at];
			bool known = segment->holder != NOBODY;

			if (!at || known != LAST(rows)->known)
				*PUSH(rows) = (struct cpu_span){ segment->start, 0,
								 timeline - slice->timelines.at, known };
			LAST(rows)->duration_ns = segment_end(slice, timeline, at) - LAST(rows)->start;
		}
	}
	KEEP_IF(row, rows, row->duration_ns);
	out->table = "cpu_spans";
	COLUMN(out, rows, start);
	COLUMN(out, rows, duration_ns);
	COLUMN(out, rows, cpu);
	COLUMN(out, rows, known);
	free(rows.at);
}

static void export_foreign_events(const struct slice *slice, struct output *out)
{
	out->table = "events";
	struct event *to = output_column(out, "record", "V32", slice->foreign_events.count * sizeof(*to));
	EACH(index, slice->foreign_events)
		*to++ = slice->events.at[*index];
	COLUMN_OF(out, "subject", slice->foreign_events, slice->actors.at[*row].subject);
	COLUMN_OF(out, "other", slice->foreign_events, slice->actors.at[*row].other);
}

void detail_export(struct core *core, struct output *out)
{
	threads_export(core, out);
	export_intervals(core, out);
	export_interrupts(&core->slice, out);
	export_cpu_spans(&core->slice, out);
	export_foreign_events(&core->slice, out);
}
