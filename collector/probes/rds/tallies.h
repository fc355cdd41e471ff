/* Counts within a connection: by process, thread, errno or CPU. tallies.py says what each kind holds. */

#define PF_WQ_WORKER 0x20
#define PF_KTHREAD 0x200000
#define INDEX_SHIFT 48

struct tally {
	struct lease lease;
	u64 count, amount;
	u64 pid;
	char comm[16];
};

struct tally_record {
	u64 key, count, amount, pid;
	char comm[16];
};
_Static_assert(sizeof(struct tally_record) == TALLY_BYTES, "tallies.py has this size");

/* The last device interrupt on a CPU. Each has a cache line of its own. */
struct interrupt {
	u64 jiffies, task, irq, padding[5];
};

SLOT(tally);
SLOT(interrupt);
BPF_ARRAY(rds_front_tallies, struct tally_slot, 1 << FRONT_BITS);
BPF_HASH(rds_tallies, u64, struct tally_slot, MOST_TALLIES);
BPF_ARRAY(rds_interrupts, struct interrupt_slot, POSSIBLE_CPUS);

INLINE u64 tally_key(struct connection *connection, u64 kind, u16 place, u32 item)
{
	return (u64)connection->state.index << INDEX_SHIFT | (u64)place << 32 |
		kind << ITEM_BITS | item % (1 << ITEM_BITS);
}

INLINE void read_process_name(char *comm, u64 task)
{
	bpf_probe_read_kernel_str(comm, 16, (void *)(READ(u64, task, TASK_LEADER) + TASK_COMM));
}

INLINE void name_tally(struct tally *tally)
{
	tally->pid = bpf_get_current_pid_tgid() >> 32;
	read_process_name(tally->comm, bpf_get_current_task());
}

INLINE struct tally *tally_at(u64 key)
{
	u32 slot = slot_of(key, FRONT_BITS);
	struct tally *tally = (struct tally *)rds_front_tallies.lookup(&slot);

	if (is_leased_to((struct lease *)tally, key))
		return tally;
	/* It may be in the hash map too. Their records add up. */
	if (take_lease((struct lease *)tally, key)) {
		name_tally(tally);
		return tally;
	}
	if ((tally = (struct tally *)rds_tallies.lookup(&key)))
		return tally;
	struct tally fresh = {};
	struct tally_slot *value = (struct tally_slot *)&fresh;

	name_tally(&fresh);
	rds_tallies.insert(&key, value);
	return (struct tally *)rds_tallies.lookup(&key);
}

INLINE void add_to_tally(u64 key, u64 count, u64 amount)
{
	struct tally *tally = claim((u64 *)tally_at(key));

	if (tally) {
		ADD(tally->count, count);
		ADD(tally->amount, amount);
	}
}

INLINE struct interrupt *last_interrupt(u32 cpu)
{
	return (struct interrupt *)rds_interrupts.lookup(&cpu);
}

/* A worker, ksoftirqd or an interrupt's thread. Any other task has only been interrupted. */
INLINE bool handles_completions(u64 task)
{
	u32 flags = READ(u32, task, TASK_FLAGS), name = __builtin_bswap32(READ(u32, task, TASK_COMM));

	return flags & PF_KTHREAD && (flags & PF_WQ_WORKER || name == 'ksof' || name == 'irq/');
}

enum side { SENDING, RECEIVING };

/* Where this completion is being handled. One in HANDLER_SAMPLING counts, and the first in each window. */
INLINE void note_handler(struct connection *connection, enum side side, bool ends_long_gap)
{
	bool is_sampled = connection->state.completions[side]++ % HANDLER_SAMPLING == 0;

	if (!is_sampled && !ends_long_gap)
		return;
	u32 cpu = bpf_get_smp_processor_id(), tid = bpf_get_current_pid_tgid();
	u64 task = bpf_get_current_task(), key;
	struct interrupt *last = last_interrupt(cpu);

	if (handles_completions(task))
		key = tally_key(connection, TALLY_SENT_IN_THREAD + side, cpu, tid);
	else if (last && last->task == task && bpf_jiffies64() - last->jiffies <= 1)
		key = tally_key(connection, TALLY_SENT_AFTER_IRQ + side, cpu, last->irq);
	else
		key = tally_key(connection, TALLY_SENT_IN_THREAD + side, cpu, 0);
	add_to_tally(key, is_sampled, 0);
}
