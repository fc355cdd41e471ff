/* Which connection a call of rds_sendmsg is for. */

#define FAMILY_INET 2
#define FAMILY_INET6 10

struct destination {
	u32 address[4];
	u16 port;
};

INLINE void read_destination(struct destination *to, u64 sock, u64 name, u32 length)
{
	struct { u16 family, port; u32 inet; } head = {};

	if (!length) {
		bpf_probe_read_kernel(to->address, 16, (void *)(sock + SOCK_PEER));
		to->port = __builtin_bswap16(READ(u16, sock, SOCK_PEER_PORT));
		return;
	}
	bpf_probe_read_kernel(&head, sizeof(head), (void *)name);
	to->port = __builtin_bswap16(head.port);
	if (head.family == FAMILY_INET && length >= 16) {
		to->address[2] = __builtin_bswap32(0xffff);
		to->address[3] = head.inet;
	} else if (head.family == FAMILY_INET6 && length >= 28) {
		bpf_probe_read_kernel(to->address, 16, (void *)(name + 8));
	}
}

INLINE struct connection *connection_to(struct destination *to, u64 sock)
{
	u64 conn = READ(u64, sock, SOCK_LAST_CONN);
	struct connection *connection = recent_connection(conn);
	struct key key = {};

	/* Only the address says: threads that share a socket overwrite its last connection for each other. */
	if (connection) {
		u32 *peer = connection->state.key.peer, *wanted = to->address;

		if (!(peer[0] ^ wanted[0] | peer[1] ^ wanted[1] | peer[2] ^ wanted[2] | peer[3] ^ wanted[3]))
			return claim((u64 *)connection);
	}
	u8 letter = transport_letter(READ(u64, sock, SOCK_TRANSPORT));

	bpf_probe_read_kernel(key.local, 16, (void *)(sock + SOCK_LOCAL));
	__builtin_memcpy(key.peer, to->address, 16);
	key.tos = READ(u8, sock, SOCK_TOS);
	key.is_ib = letter == 'i';
	return connection_at(&key, letter);
}
