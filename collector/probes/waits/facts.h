/* Facts: what a long wait was for. They are rare and large, so they have a ring of their own.
 * stalls/facts.py has the same layout, and explains each kind. */

#define ITERATOR(ctx) FIELD(void *, (void *)(ctx)[0], ITERATOR_OUTPUT)
#define MILLISECOND 1000000ULL
#define PATH_PARTS 32
#define NAME_PART_BYTES 256
#define FAMILY_UNIX 1
#define FAMILY_INET 2
#define FAMILY_INET6 10
#define TYPE_STREAM 1
#define TYPE_DATAGRAM 2
#define UNIX_PATH_WORDS 14
#define AUTOBOUND_BYTES 8 /* the length of the address that the kernel makes up for a client */

struct fact {
	u64 start, end, lost, read_at, usual, object, peer, service;
	u32 tid, pid, other, name, count, answers, meanwhile, sequence;
	u8 kind, flags;
	u16 syscall, port, peer_port;
	u64 address[2], peer_address[2];
};
_Static_assert(sizeof(struct fact) == FACT_BYTES, "facts.py has this size");

struct name_text { u64 words[NAME_BYTES / 8]; };
struct fact_counts { u64 words[8]; }; /* a cache line for each CPU */
BPF_RINGBUF_OUTPUT(facts, FACT_RING_BYTES / PAGE_SIZE);
BPF_TABLE("lru_hash", u32, struct name_text, fact_names, 512);
BPF_ARRAY(blank_name, struct name_text, 1);
BPF_F_TABLE("array", u32, struct fact_counts, fact_counts, POSSIBLE_CPUS, BPF_F_MMAPABLE);

enum { SPARE_SECOND = LOST_REQUEST + 1, SPARE_USED };

INLINE u64 *counts_here(void)
{
	u32 cpu = bpf_get_smp_processor_id();

	return (u64 *)fact_counts.lookup(&cpu);
}

INLINE void count_loss(u32 which)
{
	u64 *counts = counts_here();

	if (counts)
		__sync_fetch_and_add(&counts[which], 1);
}

/* Facts that are no evidence of a stall have an allowance on each CPU, so that they crowd none out. */
INLINE bool take_spare_room(u64 now)
{
	u64 *counts = counts_here();

	if (!counts)
		return false;
	if (counts[SPARE_SECOND] != now >> 30) {
		counts[SPARE_SECOND] = now >> 30;
		counts[SPARE_USED] = 0;
	}
	return counts[SPARE_USED]++ < SPARE_FACTS;
}

INLINE void tell(struct fact *fact)
{
	if (facts.ringbuf_output(fact, sizeof(*fact), BPF_RB_NO_WAKEUP))
		count_loss(LOST_FACT);
}

INLINE u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
	return hash ^ hash >> 32;
}

INLINE char *place_of_name(u32 key)
{
	u32 only = 0;
	struct name_text *blank = blank_name.lookup(&only);

	if (blank)
		fact_names.insert(&key, blank);
	return (char *)fact_names.lookup(&key);
}

/* Keeps the file's path, last part first and each ended by a NUL. One that reached the root ends in `/`. */
INLINE u32 name_file(u64 file)
{
	u64 dentry = PEEK(u64, file, FILE_DENTRY), mount = PEEK(u64, file, FILE_MOUNT) - MOUNT_PUBLIC;
	u32 key = mix(mix(dentry, mount), PEEK(u64, PEEK(u64, file, FILE_INODE), INODE_NUMBER)) | 1;
	char *text = place_of_name(key);
	volatile u64 used = 0; /* in memory, so that the verifier's paths meet again */

	if (!text)
		return 0;
#pragma nounroll
	for (int part = 0; part < PATH_PARTS; part++) {
		u64 at = used;

		if (at >= NAME_BYTES - NAME_PART_BYTES)
			break;
		barrier_on(at);
		at &= NAME_BYTES - NAME_PART_BYTES - 1;
		if (dentry == PEEK(u64, mount, MOUNT_ROOT)) {
			u64 parent = PEEK(u64, mount, MOUNT_PARENT);

			if (parent != mount) {
				dentry = PEEK(u64, mount, MOUNT_POINT);
				mount = parent;
				continue;
			}
			text[at] = '/';
			text[at + 1] = text[at + 2] = 0;
			break;
		}
		u64 length = bpf_probe_read_kernel_str(text + at, NAME_PART_BYTES, (void *)PEEK(u64, dentry, DENTRY_NAME));
		if (--length >= NAME_PART_BYTES)
			break;
		barrier_on(length);
		at += (length & (NAME_PART_BYTES - 1)) + 1;
		text[at] = 0;
		bpf_probe_read_kernel((void *)&used, sizeof(used), &at);
		dentry = PEEK(u64, dentry, DENTRY_PARENT);
	}
	return key;
}

#ifdef UNIX_PEER
INLINE u64 bound_address(u64 socket)
{
	u64 address = PEEK(u64, socket, UNIX_ADDRESS);

	return PEEK(u32, address, UNIX_ADDRESS_BYTES) == AUTOBOUND_BYTES && !PEEK(u8, address, UNIX_ADDRESS_NAME + 2) ?
		       0 : address;
}

/* Keeps a Unix socket's path, under a hash of it. An abstract one begins with a NUL. */
INLINE u32 name_unix_address(u64 address)
{
	u64 words[UNIX_PATH_WORDS] = {}, hash = 0, bytes = PEEK(u32, address, UNIX_ADDRESS_BYTES) - 2;

	barrier_on(bytes);
	if (!address || bytes >= sizeof(words))
		return 0;
	bpf_probe_read_kernel(words, bytes, (char *)address + UNIX_ADDRESS_NAME + 2);
#pragma nounroll
	for (int word = 0; word < UNIX_PATH_WORDS; word++)
		hash = mix(hash, words[word]);
	char *text = place_of_name(hash | 1);
	if (text)
		bpf_probe_read_kernel(text, sizeof(words), words);
	return hash | 1;
}
#endif

/* IPv4 is given as IPv6 maps it, so that both ends agree whichever family each has. */
INLINE void read_address(u64 *to, u64 socket, u16 family, u32 at, u32 at6)
{
	if (family == FAMILY_INET6)
		bpf_probe_read_kernel(to, 16, (char *)socket + at6);
	else
		to[1] = (u64)PEEK(u32, socket, at) << 32 | 0xFFFF0000;
}

#ifndef SOCKET_ADDRESS6
#define SOCKET_ADDRESS6 0
#define SOCKET_PEER_ADDRESS6 0
#endif

/* `object` stands for this end and `peer` for the other, which has the two the other way round. */
INLINE void describe_ends(struct fact *fact, u64 socket)
{
	u16 family = PEEK(u16, socket, SOCKET_FAMILY);

	if (family == FAMILY_INET || family == FAMILY_INET6) {
		read_address(fact->address, socket, family, SOCKET_ADDRESS, SOCKET_ADDRESS6);
		read_address(fact->peer_address, socket, family, SOCKET_PEER_ADDRESS, SOCKET_PEER_ADDRESS6);
		fact->port = __builtin_bswap16(PEEK(u16, socket, SOCKET_PORT));
		fact->peer_port = __builtin_bswap16(PEEK(u16, socket, SOCKET_PEER_PORT));
		u64 here = mix(mix(mix(0, fact->port), fact->address[0]), fact->address[1]);
		u64 there = mix(mix(mix(0, fact->peer_port), fact->peer_address[0]), fact->peer_address[1]);
		fact->object = mix(mix(1, here), there);
		fact->peer = mix(mix(1, there), here);
		fact->flags |= MARK_INET | (PEEK(u16, socket, SOCKET_TYPE) == TYPE_DATAGRAM ? MARK_DATAGRAM : 0);
	}
#ifdef UNIX_PEER
	if (family == FAMILY_UNIX) {
		fact->object = mix(0, socket);
		fact->peer = mix(0, PEEK(u64, socket, UNIX_PEER));
	}
#endif
}

INLINE u32 name_socket(u64 socket)
{
#ifdef UNIX_PEER
	if (PEEK(u16, socket, SOCKET_FAMILY) == FAMILY_UNIX)
		return name_unix_address(bound_address(socket) ?: bound_address(PEEK(u64, socket, UNIX_PEER)));
#endif
	return 0;
}
