/* Marks the records that later ones contradict. Records are numbered from 0, in time order. */
#pragma once

#include "record.h"

/* What shows that a trace is partial, over all its runs. completeness.py's _EVIDENCE. */
struct evidence {
	int64_t stays, broken, broken_idle, highest_tid;
	int64_t last_left[TID_LIMIT]; /* the number of its last switch, plus one */
	int64_t first_unseen[TID_LIMIT]; /* of the first record to show that it left unseen, plus one */
	bool partly_seen[TID_LIMIT];
	bool silent[ANY_CPU]; /* it has no line at all */
	bool cpus_missing, has_silent_cpus, may_lack_cpus, padding[5];
};

/* One thread's part in one record. */
struct step {
	uint64_t role : 4, cpu : 16, number : 44; /* `cpu` is where it leaves the thread */
};

struct open_interrupt {
	uint64_t source : 26, number : 38; /* a source of 0 is none */
};

struct thread {
	int64_t time; /* of its last step */
	struct step previous;
	struct step on_cpu; /* the last that put it on a CPU or took it off */
	struct step began; /* its present state */
	struct open_interrupt softirq; /* by thread, since PREEMPT_RT can switch between those */
	uint32_t next; /* in the list of the run's threads */
	uint16_t softirq_cpu;
	uint8_t unmoved; /* the role of its last step that was no migration */
	bool listed;
};

struct cpu {
	int64_t holder; /* its tid plus one */
	int64_t time; /* of its last record */
	uint64_t began; /* the number of the record that began the stay */
	uint64_t gap, idle; /* the numbers of the last LOST record and the last switch to idle, plus one */
	struct open_interrupt interrupts[LAYERS];
};

/* All zeros at a run's start. */
struct run {
	int64_t time, blind_until;
	uint32_t first_thread;
	struct cpu cpus[ANY_CPU];
	struct thread threads[TID_LIMIT];
};

struct lookahead {
	const struct traits *traits;
	struct evidence *evidence;
	struct run *run;
	uint16_t *marks;
	size_t mark_count;
};

static inline void mark(struct lookahead *ahead, uint64_t number, enum mark bits)
{
	if (number < ahead->mark_count)
		ahead->marks[number] |= bits;
}

/* `tid` is not 0. */
static inline struct thread *thread_of(struct run *run, uint32_t tid)
{
	struct thread *thread = &run->threads[tid % TID_LIMIT];

	if (!thread->listed) {
		thread->listed = true;
		thread->next = run->first_thread;
		run->first_thread = tid % TID_LIMIT;
	}
	return thread;
}

void look_ahead(struct lookahead *ahead, const struct record *records, size_t count, uint64_t first);
void end_run(struct lookahead *ahead);

/* In thread_lookahead.c. */
void add_steps(struct lookahead *ahead, const struct record *record, uint64_t number, bool sighting);
void end_steps(struct lookahead *ahead, const struct thread *thread);
