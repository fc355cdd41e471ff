/* Work items as they are queued, activated, started and ended, and the answers to the collector's questions. */

#define WORK_IS_QUEUED 0x5 /* WORK_STRUCT_PENDING and WORK_STRUCT_PWQ */
#define QUEUE_IS_BH 0x1
#define PF_WQ_WORKER 0x20
#define WQ_NAME_BYTES 32
#define WQ_TIMER_SOFTIRQ (LAYER_SOFTIRQ << LAYER_SHIFT | 1)
#define WQ_HRTIMER_SOFTIRQ (LAYER_SOFTIRQ << LAYER_SHIFT | 8)
#define WQ_LOCAL_TIMER (LAYER_VECTOR << LAYER_SHIFT)

/* A site is a function on a queue, known by a 16-bit id. Its key holds an epoch, so that the ids in use are
 * always among the latest handed out however many queues come and go, and can wrap around. */
#define WQ_SITE_SLOTS 4096
struct wq_site {
	u64 function;
	u32 epoch, id; /* the key has only the first, the description only the second */
	char queue[WQ_NAME_BYTES];
};
struct wq_counters {
	u64 sites, modules_freed;
};
BPF_TABLE("lru_hash", struct wq_site, u32, wq_site_ids, WQ_SITE_SLOTS);
BPF_ARRAY(wq_sites, struct wq_site, WQ_SITE_SLOTS);
BPF_ARRAY(wq_counters, struct wq_counters, 1);

/* Each CPU's recent starts. The collector asks late, and an item that has started since was not cancelled. */
#define WQ_START_BITS 9
#define WQ_START_CPUS (RING_COUNT < 1024 ? RING_COUNT : 1024) /* the verifier follows the loop over them */
struct wq_start {
	u64 work, time;
};
BPF_ARRAY(wq_starts, struct wq_start, WQ_START_CPUS << WQ_START_BITS);

INLINE struct wq_start *wq_start_of(u32 cpu, u64 work)
{
	u32 index = cpu << WQ_START_BITS | work * 0x9E3779B97F4A7C15ull >> (64 - WQ_START_BITS);

	return wq_starts.lookup(&index);
}

INLINE u64 wq_last_start(u64 work)
{
	u64 last = 0;

#pragma clang loop unroll(disable)
	for (u32 cpu = 0; cpu < WQ_START_CPUS; cpu++) {
		struct wq_start *start = wq_start_of(cpu, work);

		if (start && start->work == work && start->time > last)
			last = start->time;
	}
	return last;
}

INLINE u64 wq_peek(u64 address)
{
	u64 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), (void *)address);
	return value;
}

/* For what the verifier has no type for, or that may have been freed. */
#define WQ_READ(base, offset) wq_peek((u64)(base) + (offset))
/* As a plain number: older verifiers allow no arithmetic on a typed pointer. */
#define WQ_ARGUMENT(n) WQ_READ(ctx, 8 * (n))

INLINE u16 wq_site_id(struct here *here, u64 function, u64 queue)
{
	u32 zero = 0;
	struct wq_counters *counters = wq_counters.lookup(&zero);
	struct wq_site site = { .function = function };

	if (!counters)
		return 0;
	site.epoch = counters->sites / (WQ_SITE_SLOTS / 2) + counters->modules_freed;
	if (queue)
		bpf_probe_read_kernel_str(site.queue, sizeof(site.queue), (char *)queue + WQ_QUEUE_NAME);
	u32 *known = wq_site_ids.lookup(&site);
	if (known)
		return *known;

	u32 id = __sync_fetch_and_add(&counters->sites, 1) % 0xFFFF + 1, index = id % WQ_SITE_SLOTS;
	struct wq_site *description = wq_sites.lookup(&index);
	if (!description)
		return 0;
	*description = site;
	description->id = id;
	struct event note = { .wide = { function, id } };
	emit(here, EVENT_WORK_SITE, 0, 0, &note);
	wq_site_ids.update(&site, &id); /* if this fails, the next item only gets another id */
	return id;
}

/* Fills in the pool and its counts, and returns the flag for its priority. */
INLINE u8 wq_read_pool(u64 pool, u64 queue, struct event *event)
{
	int cpu = WQ_READ(pool, WQ_POOL_CPU), nice = WQ_READ(WQ_READ(pool, WQ_POOL_ATTRS), WQ_ATTRS_NICE);
	u64 code = cpu | (nice < 0 ? WQ_POOL_HIGH : 0);

	if (cpu < 0)
		code = (WQ_READ(pool, WQ_POOL_ID) & WQ_POOL_NUMBER) | WQ_POOL_UNBOUND;
	else if (WQ_READ(queue, WQ_QUEUE_FLAGS) & QUEUE_IS_BH)
		code |= WQ_POOL_BH;
	event->wide[1] = (code & 0xFFFF) << 16 | (WQ_READ(pool, WQ_POOL_WORKERS) & 0xFFFF) << 32 |
			 WQ_READ(pool, WQ_POOL_IDLE) << 48;
	return nice < 0 ? WQ_FLAG_HIGH_PRIORITY : 0;
}

INLINE u8 wq_origin(struct here *here)
{
#ifdef PROBE_IRQ
	u32 *inside = here->state->inside;
	u32 source = inside[LAYER_DEVICE] ?: inside[LAYER_VECTOR] ?: inside[LAYER_SOFTIRQ];

	if (!source)
		return (u32)bpf_get_current_pid_tgid() ? WQ_ORIGIN_TASK : WQ_ORIGIN_UNKNOWN;
	if (source == WQ_TIMER_SOFTIRQ || source == WQ_HRTIMER_SOFTIRQ || source == WQ_LOCAL_TIMER)
		return WQ_ORIGIN_TIMER;
	return source >> LAYER_SHIFT == LAYER_SOFTIRQ ? WQ_ORIGIN_SOFTIRQ : WQ_ORIGIN_IRQ;
#else
	return WQ_ORIGIN_UNKNOWN; /* or an interrupt's item would be put down to the task that it hit */
#endif
}

INLINE u32 wq_actor(u8 origin)
{
	return origin == WQ_ORIGIN_TASK ? bpf_get_current_pid_tgid() : 0;
}

int on_work_queue(u64 *ctx)
{
	struct here here;
	u64 pwq = WQ_ARGUMENT(1), work = WQ_ARGUMENT(2);
	struct event event = { .wide = { work } };

	if (!find_here(&here))
		return 0;
	u64 queue = WQ_READ(pwq, WQ_PWQ_QUEUE);
	u8 origin = wq_origin(&here), flags = wq_read_pool(WQ_READ(pwq, WQ_PWQ_POOL), queue, &event);
	event.wide[1] |= wq_site_id(&here, WQ_READ(work, WQ_WORK_FUNCTION), queue);
	emit(&here, WQ_EVENT_QUEUE, flags | origin, wq_actor(origin), &event);
	return 0;
}

int on_work_activate(u64 *ctx)
{
	struct here here;
	struct event event = { .wide = { WQ_ARGUMENT(0) } };

	if (find_here(&here))
		emit(&here, WQ_EVENT_ACTIVATE, 0, wq_actor(wq_origin(&here)), &event);
	return 0;
}

/* The worker thread that is running this item, or 0 for a BH item, which borrows any task's stack. */
INLINE u64 wq_worker_running(u64 work)
{
	void *task = bpf_get_current_task_btf();

	if (!(FIELD(u32, task, TASK_FLAGS) & PF_WQ_WORKER))
		return 0;
	u64 worker = WQ_READ(WQ_READ(task, WQ_TASK_KTHREAD), WQ_KTHREAD_DATA);
	return WQ_READ(worker, WQ_WORKER_WORK) == work ? worker : 0;
}

INLINE int wq_execute(u64 work, u8 kind)
{
	struct here here;
	struct event event = { .wide = { work, ~0ull << 16 } };
	u64 worker = wq_worker_running(work), queue = 0;
	u8 flags = 0;

	if (!find_here(&here))
		return 0;
	if (worker) {
		u64 pwq = WQ_READ(worker, WQ_WORKER_PWQ);
		queue = WQ_READ(pwq, WQ_PWQ_QUEUE);
		flags = wq_read_pool(WQ_READ(pwq, WQ_PWQ_POOL), queue, &event);
	}
	if (kind == WQ_EVENT_START) { /* by its end, the item may have freed itself */
		struct wq_start *start = wq_start_of(here.cpu, work);
		if (start) {
			start->time = bpf_ktime_get_ns();
			start->work = work;
		}
		event.wide[1] |= wq_site_id(&here, WQ_READ(work, WQ_WORK_FUNCTION), queue);
		if (worker && WQ_READ(worker, WQ_WORKER_RESCUES))
			flags |= WQ_FLAG_RESCUER;
		if ((WQ_READ(work, WQ_WORK_DATA) & WORK_IS_QUEUED) == WORK_IS_QUEUED)
			flags |= WQ_FLAG_REQUEUED;
	}
	emit(&here, kind, flags, worker ? bpf_get_current_pid_tgid() : 0, &event);
	return 0;
}

int on_work_start(u64 *ctx) { return wq_execute(WQ_ARGUMENT(0), WQ_EVENT_START); }
int on_work_end(u64 *ctx) { return wq_execute(WQ_ARGUMENT(0), WQ_EVENT_END); }

/* Another module's function may come to have the same address. */
int on_work_module_free(u64 *ctx)
{
	u32 zero = 0;
	struct wq_counters *counters = wq_counters.lookup(&zero);

	if (counters)
		__sync_fetch_and_add(&counters->modules_freed, 1);
	return 0;
}

/* With no `work` it asks for the site's names, and with one, until when that item was pending. */
struct wq_question {
	u64 work, site;
};
struct wq_range {
	u32 first, end;
};
BPF_ARRAY(wq_questions, struct wq_question, WQ_QUESTIONS);
BPF_ARRAY(wq_unanswered, struct wq_range, 1);

INLINE u64 wq_pending_until(u64 work, u64 function)
{
	u64 now = bpf_ktime_get_ns(), entry = work + WQ_WORK_ENTRY, next = wq_peek(entry);

	/* A cancelled item's memory may hold anything by now, so it must look queued in every way. */
	if ((WQ_READ(work, WQ_WORK_DATA) & WORK_IS_QUEUED) == WORK_IS_QUEUED && next != entry &&
	    wq_peek(next + sizeof(void *)) == entry && (!function || WQ_READ(work, WQ_WORK_FUNCTION) == function))
		return now;
	return wq_last_start(work);
}

/* An iterator, since those run on demand and may print symbols. It answers a question for each task that it
 * is shown, and ends each answer with a NUL. */
int answer_work_questions(u64 *ctx)
{
	void *output = FIELD(void *, ARGUMENT(0), ITERATOR_OUTPUT);
	u32 zero = 0;
	struct wq_range *unanswered = wq_unanswered.lookup(&zero);

	if (!ARGUMENT(1) || !unanswered)
		return 0;
	u32 number = unanswered->first + FIELD(u64, ARGUMENT(0), WQ_ITERATOR_POSITION);
	struct wq_question *question = wq_questions.lookup(&number);
	if (number >= unanswered->end || !question)
		return 0;
	u32 index = question->site % WQ_SITE_SLOTS;
	struct wq_site *site = wq_sites.lookup(&index);
	if (!site)
		return 0;
	u64 values[2] = { site->id == question->site ? site->function : 0, (u64)site->queue };
	char names[] = "%ps\t%s", time[] = "%llu", end = 0;
	if (question->work) {
		values[0] = wq_pending_until(question->work, values[0]);
		bpf_seq_printf(output, time, sizeof(time), values, sizeof(values[0]));
	} else if (values[0]) {
		bpf_seq_printf(output, names, sizeof(names), values, sizeof(values));
	}
	bpf_seq_write(output, &end, sizeof(end));
	return 0;
}
