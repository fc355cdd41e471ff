/* Device interrupts, softirqs, and the x86 timer and IPI vectors that bypass irq_handler_entry. */

INLINE int enter(u32 layer, u32 number)
{
	struct here here;
	struct event event = { .ref = layer << LAYER_SHIFT | number };

	if (!find_here(&here))
		return 0;
	/* Hard interrupts only: one of them could split a softirq's check from its report. */
	if (layer != LAYER_SOFTIRQ)
		confirm_running(&here, bpf_get_current_task_btf());
	here.state->inside[layer] = event.ref;
	emit(&here, EVENT_IRQ_ENTER, 0, 0, &event);
	return 0;
}

INLINE int leave(u32 layer, u32 number, bool handled)
{
	struct here here;
	struct event event = { .ref = layer << LAYER_SHIFT | number };

	if (!find_here(&here))
		return 0;
	here.state->inside[layer] = 0;
	emit(&here, EVENT_IRQ_EXIT, handled, 0, &event);
	return 0;
}

/* The timer that refills a quota, and the IPI that passes it on, are both vectors on x86. */
INLINE int leave_and_check(u32 layer, u32 number, bool handled)
{
	struct here here;

	leave(layer, number, handled);
	if (find_here(&here))
		check_throttles(&here);
	return 0;
}

int on_softirq_entry(u64 *ctx) { return enter(LAYER_SOFTIRQ, (u32)ctx[0]); }
int on_softirq_exit(u64 *ctx) { return leave(LAYER_SOFTIRQ, (u32)ctx[0], true); }
int on_irq_entry(u64 *ctx) { return enter(LAYER_DEVICE, (u32)ctx[0]); }

int on_irq_exit(u64 *ctx)
{
#ifdef MACHINE_x86_64
	return leave(LAYER_DEVICE, (u32)ctx[0], (int)ctx[2] != 0);
#else
	return leave_and_check(LAYER_DEVICE, (u32)ctx[0], (int)ctx[2] != 0);
#endif
}

/* One pair serves every vector: the loader gives each copy its vector's number. */
int on_vector_entry(u64 *ctx) { return enter(LAYER_VECTOR, program_constant()); }
int on_vector_exit(u64 *ctx) { return leave_and_check(LAYER_VECTOR, program_constant(), true); }
