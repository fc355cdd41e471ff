#include "translator.h"

static void add_wakeup(struct translator *translator, unsigned marks, struct cause cause, uint16_t cpu)
{
	const struct body *body = &translator->record->body;

	EMIT(translator, EVENT_WAKEUP, .tid = body->tid, .prio = body->prio, .other = cause.task,
	     .ref = cause.interrupt, .arg = marks & CPU_UNKNOWN ? NO_CPU : cpu,
	     .flags = body->kind == WAKEUP_NEW ? FLAG_NEW : 0);
}

/* translator.py adds the payload. */
static void add_work(struct translator *translator, struct cause cause)
{
	const struct record *record = translator->record;
	struct event *event =
		EMIT(translator, EVENT_WORK_QUEUE + record->body.kind - WORK_QUEUE, .tid = cause.task);

	if (record->body.kind >= WORK_START) {
		bool in_task =
			!cause.interrupt && translator->traits->trusts_current && record->head.current > 0;

		event->tid = in_task ? record->head.current : 0;
	} else if (record->body.kind == WORK_QUEUE) {
		if (cause.interrupt)
			event->flags =
				cause.interrupt >> LAYER_SHIFT == LAYER_SOFTIRQ ? ORIGIN_SOFTIRQ : ORIGIN_IRQ;
		else if (cause.task)
			event->flags = ORIGIN_TASK;
	}
}

static void add_scheduling(struct translator *translator, unsigned marks, struct cause cause)
{
	const struct traits *traits = translator->traits;
	const struct body *body = &translator->record->body;
	uint32_t tid = body->tid;

	switch (body->kind) {
	case SWITCH:
		EMIT(translator, EVENT_SWITCH, .tid = tid, .other = body->other, .flags = body->flags,
		     .prio = body->prio, .other_prio = body->other_prio, .arg = SYSCALL_UNKNOWN);
		/* With no wake-ups, nothing says where a sleep ends and the wait begins. */
		if (!has_kind(traits, WAKING) && !has_kind(traits, WAKEUP) && tid && body->flags != STATE_R &&
		    body->flags != STATE_X)
			EMIT(translator, EVENT_FORGET, .tid = tid);
		break;
	case WAKING:
	case WAKEUP:
	case WAKEUP_NEW:
		if (!(body->kind == WAKING && has_kind(traits, WAKEUP)) &&
		    !(marks & REDUNDANT && marks & UNKNOWN))
			add_wakeup(translator, marks, cause, body->arg);
		break;
	case MIGRATE:
		EMIT(translator, EVENT_MIGRATE, .tid = tid, .arg = body->arg);
		break;
	case EXEC:
		if (swaps_tids(body))
			EMIT(translator, EVENT_SWAP_TIDS, .tid = tid, .other = body->other);
		break;
	case FOUND:
		EMIT(translator, EVENT_FOUND, .tid = tid, .flags = body->flags, .prio = body->prio,
		     .arg = SYSCALL_UNKNOWN);
		break;
	case SEEN:
		EMIT(translator, EVENT_RUNNING, .other = body->other, .other_prio = body->other_prio);
		break;
	case FORGET:
		EMIT(translator, EVENT_FORGET, .tid = tid);
		break;
	case SET_PRIO:
		EMIT(translator, EVENT_PRIORITY, .tid = tid, .prio = body->other_prio,
		     .other_prio = body->prio, .flags = body->flags ? PRIORITY_LENT : 0,
		     .other = body->flags && cause.task != tid ? cause.task : 0);
		break;
	}
}

static void forget_holder(struct translator *translator, uint32_t holder)
{
	EMIT(translator, EVENT_RUNNING, .other = UNKNOWN_TID, .other_prio = NO_PRIO);
	if (holder)
		EMIT(translator, EVENT_FORGET, .tid = holder);
}

static void add_sighting(struct translator *translator, unsigned marks)
{
	uint32_t holder = translator->record->head.current;

	EMIT(translator, EVENT_RUNNING, .other = holder, .other_prio = NO_PRIO);
	if (marks & HOLDER_UNKNOWN)
		forget_holder(translator, holder);
}

/* What the look-ahead found, as events after the record's own. */
static void add_corrections(struct translator *translator, unsigned marks, struct cause cause)
{
	const struct body *body = &translator->record->body;

	if (marks & RACED)
		add_wakeup(translator, marks, cause, translator->record->head.cpu);
	if (marks & HOLDER_UNKNOWN && !(marks & SIGHTING))
		forget_holder(translator, body->kind == SWITCH ? body->other : body->tid);
	if (marks & RESUMES)
		EMIT(translator, EVENT_FOUND, .tid = body->tid, .prio = body->prio, .flags = STATE_R,
		     .arg = SYSCALL_UNKNOWN)
			->cpu = body->arg;
	/* A wake-up names no CPU by itself. Any other wait that ends elsewhere had a migration that was not
	 * seen. */
	if (marks & CPU_UNKNOWN && !(marks & (RACED | UNKNOWN)) &&
	    (body->kind == SWITCH || body->kind == MIGRATE))
		EMIT(translator, EVENT_MIGRATE, .tid = body->tid, .arg = NO_CPU);
	if (marks & UNKNOWN && !(marks & REDUNDANT) && body->tid)
		EMIT(translator, EVENT_FORGET, .tid = body->tid);
}

static void add_record(struct translator *translator, unsigned marks)
{
	const struct traits *traits = translator->traits;
	const struct body *body = &translator->record->body;
	struct cause cause = cause_of(translator, marks & RACED);
	bool sighted = traits->has_switches && marks & SIGHTING;

	introduce(translator, sighted || (is_work(body) && traits->trusts_current));
	if (sighted)
		add_sighting(translator, marks);
	if (is_edge(traits, body) && !(marks & UNPAIRED))
		EMIT(translator, body->kind == IRQ_ENTER ? EVENT_IRQ_ENTER : EVENT_IRQ_EXIT, .ref = body->ref,
		     .flags = body->flags);
	else if (is_work(body))
		add_work(translator, cause);
	if (traits->has_switches) {
		add_scheduling(translator, marks, cause);
		if (marks)
			add_corrections(translator, marks, cause);
	}
}

void translate(struct translator *translator, const struct record *records, const uint16_t *marks, size_t end)
{
	for (; translator->row < end && translator->count + MOST_EVENTS <= translator->room;
	     translator->row++) {
		translator->record = &records[translator->row];
		add_record(translator, marks[translator->row]);
	}
}
