/* Who or what caused an event. An interrupt is never taken for the task that it landed on. */
#include "translator.h"

enum {
	UNNAMED = (1 << LAYER_SHIFT) - 1, /* as in recorded.py */
	TIMER = LAYER_VECTOR << LAYER_SHIFT, /* the first of VECTORS */
};

static uint32_t interrupt_of(const uint32_t *inside, enum context context)
{
	uint32_t hard = inside[LAYER_DEVICE] ? inside[LAYER_DEVICE] : inside[LAYER_VECTOR],
		 soft = inside[LAYER_SOFTIRQ];

	switch (context) {
	case IN_TASK:
		return 0;
	case IN_SOFTIRQ:
		return soft ? soft : LAYER_SOFTIRQ << LAYER_SHIFT | UNNAMED;
	case IN_HARD_IRQ:
		return hard ? hard : LAYER_VECTOR << LAYER_SHIFT | UNNAMED;
	default:
		return hard ? hard : soft;
	}
}

/* A switch that is `raced` completes a wake-up, and gets its cause. */
struct cause cause_of(struct translator *translator, bool raced)
{
	const struct traits *traits = translator->traits;
	const struct head *head = &translator->record->head;
	const struct body *body = &translator->record->body;
	uint32_t *inside = translator->memory->inside[head->cpu];
	struct cause cause = { .interrupt = interrupt_of(inside, head->context) };
	bool known = head->context != IN_UNKNOWN || body->kind == WAKEUP_NEW || body->kind == SET_PRIO ||
		     traits->knows_irq_context;

	if (known && !cause.interrupt && traits->trusts_current && head->current > 0)
		cause.task = head->current;
	if (is_edge(traits, body))
		inside[body->ref >> LAYER_SHIFT] = body->kind == IRQ_ENTER ? body->ref : 0;
	else if (body->kind == SWITCH || body->kind == LOST)
		inside[LAYER_SOFTIRQ] = inside[LAYER_VECTOR] = inside[LAYER_DEVICE] = 0;

	/* sched_wakeup may run on the woken thread's CPU, in an IPI. Only sched_waking runs in the waker. */
	struct cause *waking = &translator->memory->threads[body->tid % TID_LIMIT].waking;

	if (body->kind == WAKEUP || raced) {
		if (has_kind(traits, WAKING)) {
			cause = *waking;
			*waking = (struct cause){ 0 };
		} else if (cause.interrupt >> LAYER_SHIFT == LAYER_VECTOR && cause.interrupt != TIMER &&
			   head->cpu == body->arg) {
			cause.interrupt = 0;
		}
	} else if (body->kind == WAKING) {
		*waking = cause;
	}
	return cause;
}
