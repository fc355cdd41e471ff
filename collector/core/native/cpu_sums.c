/* Each CPU's totals in a window, and the interrupts that hit it and its threads. */
#include "thefts.h"

static void add_interrupt(irq_table *table, u64 owner, const struct span *span)
{
	struct irq_row *row = ROW(*table, owner << 32 | span->source);
	i64 whole = span->parts_ns + span->earlier_ns + span->own_ns;

	row->total_ns += span->own_ns;
	if (!span->ended || !span->handled)
		return;
	row->min_ns = row->count++ ? MIN(row->min_ns, whole) : whole;
	row->max_ns = MAX(row->max_ns, whole);
	row->sum_ns += whole;
	row->sum_squares += (double)whole * whole;
}

static void add_interrupts(struct core *core, const struct timeline *timeline, u32 cpu)
{
	EACH(span, timeline->spans) {
		i32 holder = timeline->segments.at[span->segment].holder;

		if (span->unsound)
			continue;
		core->sums.cpus.at[cpu].interrupts++;
		add_interrupt(&core->sums.cpu_irqs, cpu, span);
		if (holder <= IDLE || !span->steals)
			continue;
		add_interrupt(&core->sums.thread_irqs, holder, span);
		core->sums.rest.at[holder].irq_ns += span->own_ns;
		if (span->own_ns)
			add_theft(core, holder, THIEF(THIEF_INTERRUPT, span->source), span->own_ns,
				  !(span->earlier_ns + span->parts_ns));
	}
}

void cpu_sums_add(struct core *core)
{
	const struct slice *slice = &core->slice;

	EXTEND(core->sums.cpus, slice->timelines.count);
	for (u32 cpu = 0; cpu < slice->timelines.count; cpu++) {
		const struct timeline *timeline = &slice->timelines.at[cpu];
		struct cpu_sums sums = core->sums.cpus.at[cpu];

		for (size_t at = 0; at < timeline->segments.count; at++) {
			const struct segment *segment = &timeline->segments.at[at];
			i64 held = segment_end(slice, timeline, at) - segment->start - segment->irq_ns;

			sums.task_ns += held * (segment->holder > IDLE);
			sums.idle_ns += held * (segment->holder == IDLE);
			sums.irq_ns += segment->irq_ns;
			sums.switches += segment->switched;
		}
		core->sums.cpus.at[cpu] = sums;
		add_interrupts(core, timeline, cpu);
	}
}

static void export_interrupts(irq_table *table, const char *name, struct output *out)
{
	SORT(table->rows, by_key);
	out->table = name;
	COLUMN_OF(out, "owner", table->rows, (i32)(row->key >> 32));
	COLUMN_OF(out, "source", table->rows, (u32)row->key);
	COLUMN(out, table->rows, count);
	COLUMN(out, table->rows, total_ns);
	COLUMN(out, table->rows, sum_ns);
	COLUMN(out, table->rows, min_ns);
	COLUMN(out, table->rows, max_ns);
	COLUMN(out, table->rows, sum_squares);
}

void cpu_sums_export(struct core *core, struct output *out)
{
	struct sums *sums = &core->sums;

	out->table = "cpus";
	COLUMN(out, sums->cpus, task_ns);
	COLUMN(out, sums->cpus, idle_ns);
	COLUMN(out, sums->cpus, irq_ns);
	COLUMN(out, sums->cpus, wait_ns);
	COLUMN(out, sums->cpus, switches);
	COLUMN(out, sums->cpus, interrupts);
	sums->cpus.count = 0;
	export_interrupts(&sums->cpu_irqs, "cpu_irqs", out);
	export_interrupts(&sums->thread_irqs, "thread_irqs", out);
}
