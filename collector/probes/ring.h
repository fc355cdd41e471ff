/* The event record and the per-CPU rings that carry it. core/events.py has the same layout, and the
 * loader defines its EVENT_* and other constants from there. */

/* Programs are BTF-typed, so the verifier checks these direct reads against the kernel's own types. */
#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))
/* For an address that is only a number to the verifier. Gives 0 if it cannot be read. */
#define PEEK(type, base, offset) \
	({ type value_ = 0; bpf_probe_read_kernel(&value_, sizeof(value_), (char *)(base) + (offset)); value_; })
#define ARGUMENT(n) ((void *)ctx[n])
#define INLINE static __always_inline
#define barrier() asm volatile("" ::: "memory")
/* Keeps a value in the one register whose bounds the verifier then learns. */
#define barrier_on(value) asm volatile("" : "+r"(value))

/* The verifier allows no multiplying of a pointer, but negating one makes it a plain number. */
INLINE u64 number_of(void *pointer)
{
	u64 address = (u64)pointer;

	asm("%0 = -%0" : "+r"(address));
	return -address;
}

/* The `constant` of this program's entry in its spec, which the loader writes over the placeholder. */
INLINE u32 program_constant(void)
{
	u64 value;

	asm("%0 = %1 ll" : "=r"(value) : "i"(CONSTANT_PLACEHOLDER));
	return value;
}

struct event {
	u64 time;
	u64 header; /* stamp:16, kind:8, flags:8, tid:32; one store, made last */
	union {
		struct {
			u32 other, ref;
			u16 group, arg;
			s16 prio, other_prio;
		};
		u32 words[4];
		u64 wide[2];
	};
};

/* The counters come first: ring_feed.py maps them. */
struct cpu_state {
	u64 head;
	u64 map_full;
	u64 task; /* who runs here, as last reported */
	u32 tid;
	u32 inside[LAYER_DEVICE + 1]; /* the interrupt being handled at each layer */
	u32 watching;
	u32 sample_of; /* the thread whose user stack the next interrupt is to copy */
	u64 watched_queue[WATCHED_QUEUES];
	u16 watched_group[WATCHED_QUEUES];
} __attribute__((aligned(CPU_STATE_BYTES)));
_Static_assert(sizeof(struct cpu_state) == CPU_STATE_BYTES, "ring_feed.py maps it with this stride");
_Static_assert(sizeof(struct event) == EVENT_BYTES, "events.py has this size");

/* Opaque to BCC, which would otherwise compile a formatter for each struct. */
struct event_slot { u64 words[EVENT_BYTES / 8]; };
struct cpu_slot { u64 words[CPU_STATE_BYTES / 8]; };
BPF_F_TABLE("array", u32, struct cpu_slot, cpus, POSSIBLE_CPUS, BPF_F_MMAPABLE);
BPF_F_TABLE("array", u32, struct event_slot, rings, RING_COUNT << RING_SHIFT, BPF_F_MMAPABLE);
BPF_RINGBUF_OUTPUT(doorbell, 1);

struct here {
	u32 cpu;
	struct cpu_state *state;
};

INLINE struct cpu_state *state_of(u32 cpu)
{
	return (struct cpu_state *)cpus.lookup(&cpu);
}

INLINE bool find_here(struct here *here)
{
	here->cpu = bpf_get_smp_processor_id();
	here->state = state_of(here->cpu);
	return here->state != NULL;
}

INLINE u64 event_header(u16 stamp, u8 kind, u8 flags, u32 tid)
{
	return stamp | (u64)kind << 16 | (u64)flags << 24 | (u64)tid << 32;
}

/* Never waits and never refuses: a full ring overwrites its oldest record, and the reader counts that. */
INLINE void emit_at(u64 sequence, struct here *here, u8 kind, u8 flags, u32 tid, struct event *payload)
{
	u32 index = here->cpu << RING_SHIFT | (sequence & ((1 << RING_SHIFT) - 1));
	struct event *slot = (struct event *)rings.lookup(&index);

	if (!slot)
		return;
	/* Read after reserving, so that no record older than the reader's watermark is still to come. */
	slot->time = bpf_ktime_get_ns();
	slot->wide[0] = payload->wide[0];
	slot->wide[1] = payload->wide[1];
	u64 header = event_header((sequence >> RING_SHIFT) + 1, kind, flags, tid);
#ifdef MACHINE_x86_64
	barrier();
	*(volatile u64 *)&slot->header = header;
#else
	__sync_lock_test_and_set(&slot->header, header); /* orders the stores above */
#endif
	if (!(sequence & (DOORBELL_EVERY - 1))) {
		u32 cpu = here->cpu;
		doorbell.ringbuf_output(&cpu, sizeof(cpu), BPF_RB_FORCE_WAKEUP);
	}
}

INLINE void emit(struct here *here, u8 kind, u8 flags, u32 tid, struct event *payload)
{
	/* Atomic, because a hard IRQ's probe can interrupt a softirq's or a work item's. */
	emit_at(__sync_fetch_and_add(&here->state->head, 1), here, kind, flags, tid, payload);
}

/* With interrupts off, nothing else can write this CPU's ring. A locked add would wait for all of the
 * kernel's earlier stores. The reader allows for the moment that a plain one takes to show. */
INLINE void emit_irqs_off(struct here *here, u8 kind, u8 flags, u32 tid, struct event *payload)
{
#ifdef MACHINE_x86_64
	u64 sequence = here->state->head;

	*(volatile u64 *)&here->state->head = sequence + 1;
	emit_at(sequence, here, kind, flags, tid, payload);
#else
	emit(here, kind, flags, tid, payload);
#endif
}
