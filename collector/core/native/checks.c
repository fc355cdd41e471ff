/* Holds the runs, waits and blocks that are open at a cut against what the kernel says of their threads.
 * If a thread's switches go unreported, no later event contradicts it, and it would seem to wait for ever. */
#include "core.h"

/* A task's fields lag behind its event, so a census may miss a change that is younger than this. */
#define GRACE_NS (20 * MS)

enum evidence { UNLISTED, LISTED, NEXT_EVENT };

struct open_stay {
	u64 key; /* its thread's tid */
	const struct interval *interval;
	u8 evidence;
	bool agrees;
};

struct hearing {
	struct core *core;
	TABLE(struct open_stay) stays;
	size_t without_event;
};

static struct open_stay *stay_of(struct hearing *hearing, u32 tid)
{
	u32 number = map_get(&hearing->stays.index, tid);

	return number ? &hearing->stays.rows.at[number - 1] : NULL;
}

/* The first word counts, but a thread's next event outweighs the list. */
static void weigh(struct hearing *hearing, struct open_stay *stay, u8 evidence, bool agrees)
{
	if (evidence <= stay->evidence)
		return;
	stay->evidence = evidence;
	stay->agrees = agrees;
	hearing->without_event -= evidence == NEXT_EVENT;
}

static bool runs_there(const struct open_stay *stay, const struct event *event)
{
	return stay->interval->state == RUN && stay->interval->cpu == event->cpu;
}

static bool is_as_listed(const struct core *core, const struct interval *interval, const struct event *found)
{
	const struct thread *thread = thread_at(core, interval->slot);
	u8 state = found->flags == TASK_R ? WAIT : found->flags == TASK_D ? BLOCKED : SLEEP;

	return state == interval->state &&
	       (thread->heard != SWITCHES_COUNTED || thread->switches == found->other);
}

static void hear(struct hearing *hearing, const struct event *event)
{
	struct open_stay *stay = stay_of(hearing, event->tid);
	u8 kind = event->kind;

	if (stay && kind == SWITCH)
		weigh(hearing, stay, NEXT_EVENT, runs_there(stay, event));
	/* A runnable thread can be woken, so a wake-up speaks only of a blocked one. */
	else if (stay && (kind == SWAP_TIDS || (kind == WAKEUP && stay->interval->state == BLOCKED)))
		weigh(hearing, stay, NEXT_EVENT, true);
	else if (stay && kind == IDENTITY && event->flags & NEW)
		weigh(hearing, stay, NEXT_EVENT, false);
	else if (stay && kind == FOUND)
		weigh(hearing, stay, LISTED, is_as_listed(hearing->core, stay->interval, event));

	if ((kind > RUNNING && kind != SWAP_TIDS) || !(stay = stay_of(hearing, event->other)))
		return;
	if (kind == RUNNING)
		weigh(hearing, stay, event->flags & IF_UNKNOWN ? LISTED : NEXT_EVENT,
		      runs_there(stay, event));
	else
		weigh(hearing, stay, NEXT_EVENT, kind == SWAP_TIDS || stay->interval->state == WAIT);
}

static void judge_by_check(struct hearing *hearing)
{
	struct slice *slice = &hearing->core->slice;

	hearing->without_event = hearing->stays.rows.count;
	EACH(event, slice->later) {
		if (event->time > slice->cut.check_end || !hearing->without_event)
			break;
		hear(hearing, event);
	}
	EACH(stay, hearing->stays.rows) {
		bool too_young = origin_of(stay->interval) > slice->cut.check_start - GRACE_NS;

		if (stay->agrees)
			thread_at(hearing->core, stay->interval->slot)->confirmed = slice->cut.end;
		else if (stay->evidence == NEXT_EVENT || !too_young)
			*PUSH(slice->refuted) = stay->interval->slot;
	}
}

/* No census has listed it, nor was it seen to leave a CPU: the kernel may withhold its events. */
static bool is_unheard_of(const struct thread *thread)
{
	return thread->heard == NEVER_HEARD && !thread->pid;
}

/* Such a thread may have run and slept since its wake-up. A quiet host has only one check a window. */
bool checks_doubt_wait(const struct core *core, const struct interval *wait, i64 end)
{
	return core->slice.cut.checked && is_unheard_of(thread_at(core, wait->slot)) &&
	       end - origin_of(wait) > GRACE_NS;
}

/* Lists the threads whose open stays are not to be believed. */
void checks_judge(struct core *core)
{
	struct slice *slice = &core->slice;
	struct hearing hearing = { .core = core };

	EACH(slot, slice->touched) {
		const struct thread *thread = thread_at(core, *slot);
		const struct interval *open = &slice->intervals.at[thread->open - 1];

		if (open->state < RUN || open->state > BLOCKED)
			continue;
		if (slice->cut.check_start != NEVER)
			ROW(hearing.stays, thread->tid)->interval = open;
		else if (open->state == WAIT && is_unheard_of(thread))
			*PUSH(slice->refuted) = *slot;
	}
	judge_by_check(&hearing);
	FREE_TABLE(hearing.stays);
}
