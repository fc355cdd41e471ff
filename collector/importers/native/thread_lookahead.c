/* Holds what each record says of a thread against that thread's next records, however much later they come.
 */
#include "lookahead.h"

enum role {
	NONE,
	RENUMBERED, /* it has execed, and no longer has this tid */
	EXITED,
	ARRIVED,
	SIGHTED,
	EXECED,
	ASLEEP,
	RACING, /* asleep, unless the sched_waking just before is yet to take effect */
	PREEMPTED,
	BORN,
	WOKEN,
	MIGRATED,
};

enum roles {
	RUNNING = 1 << ARRIVED | 1 << SIGHTED | 1 << EXECED,
	WAITING = 1 << PREEMPTED | 1 << BORN | 1 << WOKEN | 1 << MIGRATED,
	MAYBE_WAITING = WAITING | 1 << RACING,
	OFF_CPU = MAYBE_WAITING | 1 << ASLEEP,
	LEAVES = 1 << EXITED | 1 << ASLEEP | 1 << RACING | 1 << PREEMPTED,
	LEAVES_QUEUE = 1 << ARRIVED | 1 << MIGRATED,
	EXECS = 1 << RENUMBERED | 1 << EXECED,
};

enum {
	/* A waker waits for its thread to leave the CPU, and then picks it another, within microseconds. */
	WAKING_NS = 1000000,
	/* A CPU that is given a thread switches, or at least ticks, well within this time. */
	SILENCE_NS = 10000000,
};

/* A step, beside its thread's earlier ones. */
struct sequel {
	struct step step, previous, began;
	uint16_t origin; /* the CPU on which it found the thread */
	int64_t elapsed; /* since `previous` */
};

static bool among(unsigned role, enum roles roles)
{
	return roles >> role & 1;
}

static bool by_waking(const struct lookahead *ahead)
{
	return !has_kind(ahead->traits, WAKEUP);
}

/* Whether the trace says where a woken thread is queued. */
static bool knows_targets(const struct lookahead *ahead)
{
	return has_kind(ahead->traits, WAKEUP) || has_kind(ahead->traits, MIGRATE);
}

static bool waits_on_silent_cpu(const struct lookahead *ahead, struct step began)
{
	return among(began.role, WAITING) && ahead->evidence->silent[began.cpu];
}

static bool has_idled_since(const struct lookahead *ahead, struct step began)
{
	return ahead->run->cpus[began.cpu].idle > began.number;
}

static void leave_open(struct lookahead *ahead, struct step began)
{
	if (among(began.role, OFF_CPU))
		mark(ahead, began.number, OPEN_ENDED);
	if (waits_on_silent_cpu(ahead, began))
		mark(ahead, began.number, UNKNOWN);
	if (began.role == WOKEN && !knows_targets(ahead) && ahead->traits->has_several_cpus)
		mark(ahead, began.number, CPU_UNKNOWN);
}

/* A long wait whose CPU went idle was throttled or moved, and a silent CPU leaves it open which. */
static void check_long_wait(struct lookahead *ahead, struct step began)
{
	if (ahead->evidence->has_silent_cpus && among(began.role, WAITING) && has_idled_since(ahead, began) &&
	    (began.role != WOKEN || knows_targets(ahead)))
		mark(ahead, began.number, UNKNOWN);
}

/* A run ends by leaving that CPU. Returns whether the step came while its thread seemed to run. */
static bool check_run(struct lookahead *ahead, struct thread *thread, struct step step)
{
	struct step arrival = thread->on_cpu;
	bool running = among(arrival.role, RUNNING) && ahead->run->cpus[arrival.cpu].gap <= arrival.number;

	if (step.role < WOKEN) {
		thread->on_cpu = step;
		if (running && !(among(step.role, LEAVES) && step.cpu == arrival.cpu) &&
		    !among(step.role, EXECS))
			mark(ahead, arrival.number, HOLDER_UNKNOWN);
	}
	return running;
}

/* `was` took the thread off the CPU or queued it. */
static bool contradicts(unsigned was, unsigned role)
{
	enum roles expected = was == ASLEEP   ? 1 << WOKEN
			      : was == RACING ? 1 << WOKEN | LEAVES_QUEUE
					      : LEAVES_QUEUE;

	return among(was, OFF_CPU) && !among(role, expected | EXECS);
}

static void check_state(struct lookahead *ahead, const struct sequel *next, bool changes, bool running)
{
	struct step step = next->step, began = next->began;

	if (changes && contradicts(began.role, step.role)) {
		mark(ahead, began.number, UNKNOWN);
		if (began.role == ASLEEP && step.role == ARRIVED &&
		    (has_kind(ahead->traits, WAKING) || has_kind(ahead->traits, WAKEUP)))
			mark(ahead, step.number, MISSED_WAKEUP);
		if (step.role == WOKEN && !running && next->elapsed > 0 &&
		    !ahead->evidence->silent[began.cpu])
			mark(ahead, step.number, MISSED_SWITCH);
	}
	if (among(step.role, LEAVES_QUEUE)) {
		if (began.role == RACING)
			mark(ahead, began.number, RACED);
		if (among(began.role, MAYBE_WAITING) && began.cpu != next->origin)
			mark(ahead, began.number, CPU_UNKNOWN);
	}
}

static void check_missing_cpus(struct lookahead *ahead, const struct sequel *next)
{
	struct step began = next->began;
	bool migrated = next->step.role == MIGRATED, woken = next->step.role == WOKEN;
	/* sched_waking names the CPU on which its thread last ran, which need not be where it goes. */
	bool left_at_once = next->step.role == ARRIVED || (migrated && next->elapsed < WAKING_NS);
	bool stranded = waits_on_silent_cpu(ahead, began) &&
			!(left_at_once && began.role == WOKEN && by_waking(ahead));
	bool moved =
		among(began.role, OFF_CPU) && next->origin != next->previous.cpu && next->origin != NO_CPU;
	bool idled = has_idled_since(ahead, began), slow = next->elapsed >= SILENCE_NS;

	if (stranded)
		mark(ahead, began.number, UNKNOWN);
	if (moved || (among(began.role, WAITING) && (idled || woken)))
		mark(ahead, began.number, UNKNOWN_IF_CPUS_MISSING);
	if (slow)
		check_long_wait(ahead, began);

	bool ran_there =
		moved && ahead->evidence->silent[next->origin] && (migrated || (woken && by_waking(ahead)));

	/* A quota can keep a preempted thread off an idle CPU, but it is not then woken. */
	ran_there |= began.role == PREEMPTED && idled && woken;
	ahead->evidence->cpus_missing |= ran_there || (stranded && (woken || slow));
}

static void add_step(struct lookahead *ahead, const struct record *record, uint64_t number, uint32_t tid,
		     enum role role)
{
	if (!tid)
		return;

	struct thread *thread = thread_of(ahead->run, tid);
	int64_t elapsed = (uint64_t)record->time - thread->time;

	if (role == ASLEEP && by_waking(ahead) && thread->previous.role == WOKEN && elapsed < WAKING_NS)
		role = RACING;
	/* The accounting forgets at a gap every thread that is not running, and so does this. */
	if (ahead->run->blind_until > thread->time) {
		leave_open(ahead, thread->began);
		thread->began = (struct step){ 0 };
		thread->unmoved = NONE;
	}

	struct step step = { role, role >= BORN ? record->body.arg : record->head.cpu, number };
	struct sequel next = { step, thread->previous, thread->began,
			       role == MIGRATED ? record->body.ref : step.cpu, elapsed };
	bool running = check_run(ahead, thread, step);
	/* A thread that is preempted on its way to sleep can be woken, and one that sleeps can be moved. */
	bool redundant = role == WOKEN && thread->unmoved == PREEMPTED;
	bool changes = role == MIGRATED ? among(thread->unmoved % 16, MAYBE_WAITING) : !redundant;

	if (redundant || (role == WOKEN && running))
		mark(ahead, number, redundant ? REDUNDANT | UNKNOWN : REDUNDANT);
	check_state(ahead, &next, changes, running);
	if (ahead->evidence->may_lack_cpus)
		check_missing_cpus(ahead, &next);
	if (role == MIGRATED && changes && next.began.number < ahead->mark_count &&
	    ahead->marks[next.began.number] & (UNKNOWN | UNKNOWN_IF_CPUS_MISSING))
		mark(ahead, number, RESUMES);

	thread->time = record->time;
	thread->previous = step;
	if (role != MIGRATED)
		thread->unmoved = role;
	if (changes)
		thread->began = step;
}

void add_steps(struct lookahead *ahead, const struct record *record, uint64_t number, bool sighting)
{
	const struct body *body = &record->body;

	if (sighting)
		add_step(ahead, record, number, record->head.current, SIGHTED);
	if (body->kind == SWITCH) {
		add_step(ahead, record, number, body->other, ARRIVED);
		add_step(ahead, record, number, body->tid,
			 body->flags == STATE_R	  ? PREEMPTED
			 : body->flags == STATE_X ? EXITED
						  : ASLEEP);
		if (!body->other)
			ahead->run->cpus[record->head.cpu].idle = number + 1;
	} else if (body->kind == (by_waking(ahead) ? WAKING : WAKEUP)) {
		add_step(ahead, record, number, body->tid, WOKEN);
	} else if (body->kind == WAKEUP_NEW || body->kind == MIGRATE) {
		add_step(ahead, record, number, body->tid, body->kind == MIGRATE ? MIGRATED : BORN);
	} else if (swaps_tids(body)) {
		add_step(ahead, record, number, body->other, RENUMBERED);
		add_step(ahead, record, number, body->tid, EXECED);
	}
}

void end_steps(struct lookahead *ahead, const struct thread *thread)
{
	struct step began = thread->began;

	leave_open(ahead, began);
	if ((uint64_t)ahead->run->time - thread->time < SILENCE_NS)
		return;
	ahead->evidence->cpus_missing |= waits_on_silent_cpu(ahead, began) &&
					 thread->time >= ahead->run->blind_until &&
					 (began.role != WOKEN || knows_targets(ahead));
	check_long_wait(ahead, began);
}
