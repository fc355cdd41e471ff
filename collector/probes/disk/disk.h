/* The disk probe's maps. sums.py has the layouts that the collector reads, and gives their sizes. */

#define DISK_WAYS 8
#define DISK_SETS (1 << DISK_SET_SHIFT)

struct disk_owner {
	u32 pid, kernel_thread;
	u64 cgroups; /* the two ids of an IDENTITY event */
	u64 comm[2];
};

struct disk_flight {
	u64 start;
	struct disk_owner owner;
};

/* Requests in flight, by the bio that each was made for. Unlike a hash map, this takes no lock, and an
 * entry whose completion was missed needs no sweep: it gives way when its place is wanted. */
struct disk_set {
	u64 bios[DISK_WAYS]; /* 0 if free */
	struct disk_flight flights[DISK_WAYS];
};

/* An inode's memory passes to other files, and so does its number. */
struct disk_file {
	u64 inode;
	u32 number, generation;
};

/* Only one program on one CPU writes an entry, and it is read only once its period is over. */
struct disk_key {
	u32 period, disk, pid, cpu;
};

struct disk_sum {
	char device[32];
	struct disk_owner owner;
	u64 requests, bytes, written_bytes, flight_ns, longest_ns;
};
_Static_assert(sizeof(struct disk_sum) == DISK_SUM_BYTES, "sums.py has this size");

/* Opaque to BCC, which would otherwise compile a formatter for each struct. */
struct disk_set_slot { u64 words[sizeof(struct disk_set) / 8]; };
struct disk_key_slot { u64 words[2]; }; /* a disk_key or a disk_file */
struct disk_owner_slot { u64 words[sizeof(struct disk_owner) / 8]; };
struct disk_sum_slot { u64 words[sizeof(struct disk_sum) / 8]; };
BPF_ARRAY(disk_flights, struct disk_set_slot, DISK_SETS);
BPF_TABLE("lru_hash", struct disk_key_slot, struct disk_owner_slot, disk_dirtiers, DISK_MOST_FILES);
BPF_HASH(disk_sums, struct disk_key_slot, struct disk_sum_slot, DISK_MOST_SUMS);

struct disk_submitter {
	u64 set, pid, cgroups;
};
struct disk_submitter_slot { u64 words[16]; }; /* so that no two CPUs share a cache line */
BPF_ARRAY(disk_submitters, struct disk_submitter_slot, POSSIBLE_CPUS);

BPF_ARRAY(disk_period, u32, 1);
BPF_F_TABLE("array", u32, u64, disk_dropped, 1, BPF_F_MMAPABLE);

INLINE void disk_count_dropped(void)
{
	u32 only = 0;
	u64 *dropped = disk_dropped.lookup(&only);

	if (dropped)
		__sync_fetch_and_add(dropped, 1);
}

INLINE struct disk_set *disk_set_of(u64 bio)
{
	u32 index = bio * 0x9E3779B97F4A7C15ULL >> (64 - DISK_SET_SHIFT);

	return (struct disk_set *)disk_flights.lookup(&index);
}

INLINE struct disk_flight *disk_claim(struct disk_set *set, u64 bio, u64 now)
{
#pragma unroll
	for (int way = 0; way < DISK_WAYS; way++)
		if (set->bios[way] == bio)
			return &set->flights[way];
#pragma unroll
	for (int way = 0; way < DISK_WAYS; way++)
		if (!set->bios[way] && !__sync_val_compare_and_swap(&set->bios[way], 0, bio))
			return &set->flights[way];
#pragma unroll
	for (int way = 0; way < DISK_WAYS; way++) {
		u64 held = set->bios[way];

		if ((s64)(now - set->flights[way].start) > DISK_ABANDONED_NS &&
		    __sync_val_compare_and_swap(&set->bios[way], held, bio) == held)
			return &set->flights[way];
	}
	return NULL;
}

INLINE void disk_remember(u64 bio, struct disk_flight *flight)
{
	struct disk_set *set = disk_set_of(bio);
	struct disk_flight *place = set ? disk_claim(set, bio, flight->start) : NULL;

	if (place)
		*place = *flight;
	else
		disk_count_dropped();
}

INLINE int disk_way_of(struct disk_set *set, u64 bio)
{
#pragma unroll
	for (int way = 0; way < DISK_WAYS; way++)
		if (set->bios[way] == bio)
			return way;
	return -1;
}

/* Removes a request's entry. Bios that were merged in at the front come before the one that has it. */
INLINE bool disk_take(void *request, struct disk_flight *flight)
{
	void *bio = FIELD(void *, request, DISK_REQUEST_BIO);

#pragma nounroll
	for (int step = 0; step <= DISK_MOST_FRONT_MERGES && bio; step++) {
		u64 address = number_of(bio);
		struct disk_set *set = disk_set_of(address);
		int way = set ? disk_way_of(set, address) : -1;

		if (way >= 0) {
			*flight = set->flights[way];
			__sync_lock_test_and_set(&set->bios[way], 0); /* after the copy */
			return true;
		}
		bio = FIELD(void *, bio, DISK_BIO_NEXT);
	}
	return false;
}
