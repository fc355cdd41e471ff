/* What the RDS probe keeps from one of its programs to the next: of a thread, a socket and a message. */

struct thread {
	struct lease lease;
	/* Its send; `start` is 0 if it is in none. A wait is reported in each window that it reaches into. */
	u64 start, reported_until, task, socket, message;
	/* The message that it is copying. */
	u64 copying, arrived; /* its connection's index plus one; when it arrived, or 0 */
	u32 length, port;
	u64 read_socket; /* of which it is known to be the reader */
};

/* Who last read a socket, or else bound it. */
struct reader {
	u64 task, leader;
	u32 pid, tid;
};

struct stamp {
	u64 tag, time;
};

SLOT(thread);
SLOT(reader);
SLOT(stamp);
BPF_ARRAY(rds_front_threads, struct thread_slot, 1 << FRONT_BITS);
BPF_HASH(rds_threads, u32, struct thread_slot, MOST_THREADS);
BPF_HASH(rds_readers, u64, struct reader_slot, MOST_SOCKETS);
/* When something last happened to an object, by its address. A later one may take its place. */
BPF_ARRAY(rds_stamps, struct stamp_slot, 1 << STAMP_BITS);

INLINE struct lease *front_thread(u32 tid)
{
	u32 slot = tid % (1 << FRONT_BITS);

	return (struct lease *)rds_front_threads.lookup(&slot);
}

INLINE struct thread *find_thread(u32 tid)
{
	struct lease *front = front_thread(tid);

	return is_leased_to(front, tid) ? (struct thread *)front : (struct thread *)rds_threads.lookup(&tid);
}

INLINE struct thread *thread_at(u32 tid)
{
	struct thread *thread = find_thread(tid);

	if (!thread) {
		struct thread_slot fresh = {};

		if (!take_lease(front_thread(tid), tid))
			rds_threads.insert(&tid, &fresh);
		thread = find_thread(tid);
	}
	return claim((u64 *)thread);
}

INLINE void set_reader(u64 sock, u64 task)
{
	struct reader reader = {
		task, READ(u64, task, TASK_LEADER), READ(u32, task, TASK_PID), READ(u32, task, TASK_TID)
	};
	struct reader_slot *value = (struct reader_slot *)&reader;

	if (rds_readers.update(&sock, value))
		count_dropped();
}

INLINE struct stamp *stamp_at(u64 address)
{
	u32 slot = slot_of(address, STAMP_BITS);

	return (struct stamp *)rds_stamps.lookup(&slot);
}

/* `use` tells apart the objects that have had one address. */
INLINE void set_stamp(u64 address, u64 use, u64 now)
{
	struct stamp *stamp = stamp_at(address);

	if (stamp) {
		stamp->time = now;
		asm volatile("" ::: "memory");
		stamp->tag = address ^ use;
	}
}

INLINE u64 stamp_of(u64 address, u64 use)
{
	volatile struct stamp *stamp = stamp_at(address);

	return stamp && stamp->tag == (address ^ use) ? stamp->time : 0;
}

INLINE u64 since(u64 start, u64 now)
{
	return start && now > start ? now - start : 0;
}

INLINE u64 later(u64 one, u64 other)
{
	return one > other ? one : other;
}
