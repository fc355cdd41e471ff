/* What this kernel has the fields for. needs.py makes the same columns null. */

#if defined(INCOMING_CONN) && defined(INCOMING_ITEM) && defined(INCOMING_SEQUENCE) && defined(INCOMING_LENGTH) && \
	defined(INCOMING_PORT) && defined(INCOMING_FLAGS) && defined(INCOMING_REFERENCES) && \
	defined(INCOMING_TRACE) && defined(SOCK_RECEIVED)
#define SEES_MESSAGES
#endif

#if defined(QUEUED_SOCK) && defined(QUEUED_FLAGS) && defined(QUEUED_FINAL_OP)
#define SEES_CANCELS
#endif

#if defined(RDMA_OPERATION) && defined(RDMA_BYTES) && defined(RDMA_IS_WRITE)
#define SEES_RDMA
#endif

#if defined(IB_CONN) && defined(IB_SIGNALLED) && defined(COMPLETION_REQUEST) && defined(COMPLETION_STATUS) && \
	defined(QUEUED_FLAGS)
#define SEES_IB_GAPS
#endif
