/* Holds each stay on a CPU against that CPU's next lines, and each interrupt against its exit. */
#include "lookahead.h"

static void add_broken_stay(struct evidence *evidence, uint32_t left, uint32_t came, uint64_t number)
{
	left %= TID_LIMIT;
	evidence->broken++;
	evidence->broken_idle += !left;
	if (!evidence->first_unseen[left])
		evidence->first_unseen[left] = number + 1;
	evidence->partly_seen[left] = evidence->partly_seen[came % TID_LIMIT] = true;
	evidence->highest_tid = left > evidence->highest_tid ? left : evidence->highest_tid;
}

/* Returns whether the record is a sighting. */
static bool add_stay(struct lookahead *ahead, const struct record *record, uint64_t number)
{
	const struct body *body = &record->body;
	struct evidence *evidence = ahead->evidence;
	struct cpu *cpu = &ahead->run->cpus[record->head.cpu];
	int64_t current = record->head.current, before = cpu->holder, tid = body->tid % TID_LIMIT;
	/* An exec can change the tid before it is reported, and renames the thread in between. */
	bool switches = body->kind == SWITCH, swaps = swaps_tids(body);
	bool says = current >= 0 && body->kind != RENAME && ahead->traits->trusts_current;
	bool sighting = says && !switches && !swaps && before != current + 1;

	if (sighting)
		mark(ahead, number, SIGHTING);
	if ((sighting || switches) && before > 0) {
		evidence->stays++;
		if (sighting || before != tid + 1) {
			mark(ahead, cpu->began, HOLDER_UNKNOWN);
			mark(ahead, number, MISSED_SWITCH);
			/* A line that is there twice contradicts itself, but hides no time. */
			if (record->time > cpu->time)
				add_broken_stay(evidence, before - 1, switches ? tid : current, number);
		}
	}
	if (switches) {
		evidence->last_left[tid] = number + 1;
		evidence->highest_tid = tid > evidence->highest_tid ? tid : evidence->highest_tid;
	}
	if (sighting || switches || swaps || body->kind == LOST) {
		cpu->holder = (switches ? body->other : swaps ? tid : current) + 1;
		cpu->began = number;
	}
	cpu->time = record->time;
	return sighting;
}

static void add_edge(struct lookahead *ahead, const struct record *record, uint64_t number)
{
	struct cpu *cpu = &ahead->run->cpus[record->head.cpu];
	uint32_t source = record->body.ref;
	struct open_interrupt *open = &cpu->interrupts[source >> LAYER_SHIFT];
	bool enters = record->body.kind == IRQ_ENTER;

	if (source >> LAYER_SHIFT == LAYER_SOFTIRQ && record->head.current > 0) {
		struct thread *thread = thread_of(ahead->run, record->head.current);

		open = &thread->softirq;
		thread->softirq_cpu = record->head.cpu;
	}
	if (open->source && (enters || open->source != source)) {
		mark(ahead, open->number, UNPAIRED);
		if (cpu->gap <= open->number)
			mark(ahead, number, MISSED_EXIT);
	}
	*open = (struct open_interrupt){ enters ? source : 0, number };
}

static void add_gap(struct run *run, const struct record *record, uint64_t number)
{
	int64_t end = record->body.wide, soonest = (uint64_t)record->time + 3;

	end = end > soonest ? end : soonest;
	run->blind_until = end > run->blind_until ? end : run->blind_until;
	run->cpus[record->head.cpu].gap = number + 1;
}

void look_ahead(struct lookahead *ahead, const struct record *records, size_t count, uint64_t first)
{
	for (size_t i = 0; i < count; i++) {
		const struct record *record = &records[i];

		ahead->run->time = record->time;
		if (ahead->traits->has_switches)
			add_steps(ahead, record, first + i, add_stay(ahead, record, first + i));
		if (is_edge(ahead->traits, &record->body))
			add_edge(ahead, record, first + i);
		else if (record->body.kind == LOST)
			add_gap(ahead->run, record, first + i);
	}
}

void end_run(struct lookahead *ahead)
{
	struct run *run = ahead->run;

	for (uint32_t tid = run->first_thread % TID_LIMIT; tid; tid = run->threads[tid].next % TID_LIMIT) {
		const struct thread *thread = &run->threads[tid];

		end_steps(ahead, thread);
		/* A softirq that has a switch after it, and never an exit, can't be taken to go on. */
		if (thread->softirq.source && thread->softirq.number < run->cpus[thread->softirq_cpu].began)
			mark(ahead, thread->softirq.number, UNPAIRED);
	}
}
