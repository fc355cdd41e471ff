/* Device interrupts, softirqs, and the x86 timer and IPI vectors that bypass irq_handler_entry. */

/* The tick, the timer that refills a quota, and the IPI that passes that on, are all vectors on x86. */
#ifdef MACHINE_x86_64
#define TIMER_LAYER LAYER_VECTOR
#else
#define TIMER_LAYER LAYER_DEVICE
#endif

INLINE void report(struct here *here, u8 kind, u32 layer, u32 number, bool handled)
{
	struct event event = { .ref = layer << LAYER_SHIFT | number };

	here->state->inside[layer] = kind == EVENT_IRQ_ENTER ? event.ref : 0;
	if (layer == LAYER_VECTOR) /* a device's handler can be called with interrupts on */
		emit_irqs_off(here, kind, handled, 0, &event);
	else
		emit(here, kind, handled, 0, &event);
}

INLINE int enter(u32 layer, u32 number)
{
	struct here here;

	if (!find_here(&here))
		return 0;
	/* Hard interrupts only: one of them could split a softirq's check from its report. */
	if (layer != LAYER_SOFTIRQ)
		confirm_running(&here, bpf_get_current_task_btf());
	report(&here, EVENT_IRQ_ENTER, layer, number, false);
#ifdef COPIES_USER_STACKS
	if (layer == TIMER_LAYER && (layer == LAYER_DEVICE || number == TIMER_VECTOR))
		sample_if_asked(&here);
#endif
	return 0;
}

INLINE int leave(u32 layer, u32 number, bool handled)
{
	struct here here;

	if (!find_here(&here))
		return 0;
	report(&here, EVENT_IRQ_EXIT, layer, number, handled);
	if (layer == TIMER_LAYER)
		check_throttles(&here);
	return 0;
}

int on_softirq_entry(u64 *ctx) { return enter(LAYER_SOFTIRQ, (u32)ctx[0]); }
int on_softirq_exit(u64 *ctx) { return leave(LAYER_SOFTIRQ, (u32)ctx[0], true); }
int on_irq_entry(u64 *ctx) { return enter(LAYER_DEVICE, (u32)ctx[0]); }
int on_irq_exit(u64 *ctx) { return leave(LAYER_DEVICE, (u32)ctx[0], (int)ctx[2] != 0); }

/* One pair serves every vector: the loader gives each copy its vector's number. */
int on_vector_entry(u64 *ctx) { return enter(LAYER_VECTOR, program_constant()); }
int on_vector_exit(u64 *ctx) { return leave(LAYER_VECTOR, program_constant(), true); }
