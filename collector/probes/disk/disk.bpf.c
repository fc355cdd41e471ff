/* Charges each block request to a process, from its creation to its completion. */

#define DISK_OPERATION_MASK 0xFF
#define DISK_MAPPING_IS_NO_FILE 0x3
#define DISK_FILE_TYPE 0170000
#define DISK_REGULAR_FILE 0100000
#define DISK_BLOCK_DEVICE 0060000

INLINE void disk_read_process(void *task, struct disk_owner *owner)
{
	void *leader = FIELD(void *, task, TASK_LEADER);

	owner->pid = pid_of(task);
	owner->kernel_thread = is_kernel_thread(task);
	owner->comm[0] = FIELD(u64, leader, TASK_COMM);
	owner->comm[1] = FIELD(u64, leader, TASK_COMM + 8);
}

INLINE u64 disk_cgroups_of(void *task)
{
	struct event identity = {};

	read_identity(task, &identity);
	return identity.wide[1];
}

/* On cgroup v1 the ids take up to eight helper calls, so each CPU keeps its last submitter's. */
INLINE u64 disk_submitters_cgroups(void *task)
{
#if defined(CPU_CONTROLLER) || defined(NAMING_CONTROLLER)
	u32 cpu = bpf_get_smp_processor_id();
	struct disk_submitter *last = (struct disk_submitter *)disk_submitters.lookup(&cpu);
	u64 set = FIELD(u64, task, TASK_CGROUPS), pid = pid_of(task);

	if (!last)
		return 0;
	if (last->set != set || last->pid != pid)
		*last = (struct disk_submitter){ set, pid, disk_cgroups_of(task) };
	return last->cgroups;
#else
	return disk_cgroups_of(task);
#endif
}

/* An inode is also dirtied by reading it, renaming it and allocating its blocks during an fsync. */
INLINE bool disk_may_be_writing(void *task)
{
	if (is_kernel_thread(task))
		return false;
	u16 call = syscall_of(task);

	/* With no call, it is a fault on a mapped page, or one of io_uring's workers. */
	return call == SYSCALL_NONE || call == SYSCALL_UNKNOWN || call == DISK_CALL_write ||
	       call == DISK_CALL_writev || call == DISK_CALL_pwrite64 || call == DISK_CALL_pwritev ||
	       call == DISK_CALL_pwritev2 || call == DISK_CALL_sendfile || call == DISK_CALL_splice ||
	       call == DISK_CALL_copy_file_range || call == DISK_CALL_io_submit || call == DISK_CALL_io_uring_enter;
}

int disk_on_dirty(u64 *ctx)
{
	void *inode = ARGUMENT(0), *task = (void *)bpf_get_current_task_btf();
	u16 type = FIELD(u16, inode, DISK_INODE_MODE) & DISK_FILE_TYPE;
	bool writable = type == DISK_REGULAR_FILE ? FIELD(int, inode, DISK_INODE_WRITERS) > 0 : type == DISK_BLOCK_DEVICE;

	if (!writable || !disk_may_be_writing(task))
		return 0;
	struct disk_file file = {
		(u64)inode, FIELD(u32, inode, DISK_INODE_NUMBER), FIELD(u32, inode, DISK_INODE_GENERATION)
	};
	struct disk_key_slot *slot = (struct disk_key_slot *)&file;
	struct disk_owner owner, *known = (struct disk_owner *)disk_dirtiers.lookup(slot);
	struct disk_owner_slot *value = (struct disk_owner_slot *)&owner;

	if (known && known->pid == pid_of(task))
		return 0;
	disk_read_process(task, &owner);
	owner.cgroups = disk_cgroups_of(task);
	if (disk_dirtiers.update(slot, value))
		disk_count_dropped();
	return 0;
}

/* A tail page has its head's address or, in the newest kernels, a mask that gives it. */
INLINE u64 disk_head_page(u64 page)
{
	u64 link = PEEK(u64, page, DISK_PAGE_HEAD);

	if (!(link & 1))
		return page;
	link--;
	return (link | (link - 1)) == ~0ULL ? page & link : link;
}

/* If the bio writes back a file's pages, who last dirtied that file. */
INLINE struct disk_owner *disk_dirtier_of(void *bio)
{
	u32 flags = FIELD(u32, bio, DISK_BIO_FLAGS);

	/* Direct writes are marked idle. Metadata is in the device's own pages, which everybody dirties. */
	if ((flags & DISK_OPERATION_MASK) != DISK_OP_WRITE || flags & (1 << DISK_IDLE_BIT | 1 << DISK_META_BIT) ||
	    !FIELD(u32, bio, DISK_BIO_BYTES))
		return NULL;
	u64 vector = PEEK(u64, number_of(bio), DISK_BIO_VECTORS);
	vector += FIELD(u32, bio, DISK_BIO_INDEX) * DISK_VECTOR_BYTES;
	u64 page = disk_head_page(PEEK(u64, vector, DISK_VECTOR_PAGE));
	u64 mapping = PEEK(u64, page, DISK_PAGE_MAPPING);

	/* A journal writes its pages without marking them so. */
	if (!(PEEK(u64, page, DISK_PAGE_FLAGS) >> DISK_WRITEBACK_BIT & 1) || mapping & DISK_MAPPING_IS_NO_FILE)
		return NULL;
	u64 inode = PEEK(u64, mapping, DISK_MAPPING_INODE);
	struct disk_file file = {
		inode, PEEK(u32, inode, DISK_INODE_NUMBER), PEEK(u32, inode, DISK_INODE_GENERATION)
	};
	struct disk_key_slot *slot = (struct disk_key_slot *)&file;

	return (struct disk_owner *)disk_dirtiers.lookup(slot);
}

/* Runs in the task that submitted the bio, unlike the request's issue. */
int disk_on_request(u64 *ctx)
{
	void *bio = ARGUMENT(0), *task = (void *)bpf_get_current_task_btf();
	struct disk_owner *dirtier = disk_dirtier_of(bio);
	struct disk_flight flight;

	if (dirtier) {
		flight.owner = *dirtier;
		barrier(); /* or both branches share a load, which the verifier refuses for two kinds of pointer */
	} else {
		disk_read_process(task, &flight.owner);
		flight.owner.cgroups = disk_submitters_cgroups(task);
	}
	flight.start = bpf_ktime_get_ns();
	disk_remember(number_of(bio), &flight);
	return 0;
}

/* This request's bios have joined another's, and it will never complete. */
int disk_on_merge(u64 *ctx)
{
	struct disk_flight unused;

	disk_take(ARGUMENT(0), &unused);
	return 0;
}

INLINE struct disk_sum *disk_sum_of(void *disk, struct disk_owner *owner)
{
	u32 only = 0, *period = disk_period.lookup(&only);

	if (!period)
		return NULL;
	struct disk_key key = { *period, FIELD(u32, disk, DISK_SEQUENCE), owner->pid, bpf_get_smp_processor_id() };
	struct disk_key_slot *slot = (struct disk_key_slot *)&key;
	void *found = disk_sums.lookup(slot);

	if (found)
		return found;
	struct disk_sum first = { .owner = *owner };
	struct disk_sum_slot *value = (struct disk_sum_slot *)&first;

	bpf_probe_read_kernel_str(first.device, sizeof(first.device), (char *)disk + DISK_NAME);
	if (disk_sums.update(slot, value))
		disk_count_dropped();
	return (struct disk_sum *)disk_sums.lookup(slot);
}

int disk_on_complete(u64 *ctx)
{
	void *request = ARGUMENT(0);
	void *disk = FIELD(void *, FIELD(void *, request, DISK_REQUEST_QUEUE), DISK_QUEUE_DISK);
	u32 bytes = ctx[2], operation = FIELD(u32, request, DISK_REQUEST_FLAGS) & DISK_OPERATION_MASK;
	struct disk_flight flight = {};

	/* A flush has no bio: it serves requests that have, and those complete after it. */
	if (!disk || !FIELD(void *, request, DISK_REQUEST_BIO) || operation >= DISK_OP_PASSTHROUGH)
		return 0;
	bool known = disk_take(request, &flight);
	/* With a flush before or after, a write has a handler when its data completes, and then completes again. */
	bool goes_on = bytes < FIELD(u32, request, DISK_REQUEST_BYTES) ||
		       (known && FIELD(void *, request, DISK_REQUEST_HANDLER));
	u64 created = FIELD(u64, request, DISK_REQUEST_START); /* 0 if the queue keeps no statistics */

	/* An entry that is older than its request was left by a missed completion. */
	if (!known || flight.start + DISK_CLOCK_SLACK_NS < created)
		flight = (struct disk_flight){ created };
	if (goes_on && known) /* the last bio is the one that stays to the end */
		disk_remember(number_of(FIELD(void *, request, DISK_REQUEST_LAST_BIO)), &flight);
	struct disk_sum *sum = disk_sum_of(disk, &flight.owner);

	if (!sum)
		return 0;
	sum->owner = flight.owner; /* its first request may have been for the program that it then ran */
	if (operation == DISK_OP_WRITE || operation == DISK_OP_APPEND || operation == DISK_OP_ZEROES) {
		sum->bytes += bytes;
		sum->written_bytes += bytes;
	} else if (operation == DISK_OP_READ) {
		sum->bytes += bytes;
	}
	if (goes_on)
		return 0;
	sum->requests++;
	s64 ns = bpf_ktime_get_ns() - flight.start;
	if (flight.start && ns > 0) {
		sum->flight_ns += ns;
		if (ns > sum->longest_ns)
			sum->longest_ns = ns;
	}
	return 0;
}
