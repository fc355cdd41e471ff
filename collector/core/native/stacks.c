/* Follows each span off the CPU that has a stack or is a block, until the thread runs again. */
#include "core.h"

/* As in probes/stacks/catalog.py, and StackState of schemas/tables/stacks.py. */
enum { UNWANTED, OVER_RATE, NOT_STORED, UNOBSERVED };
enum { LEFT_BLOCKED, LEFT_ASLEEP, LEFT_PREEMPTED };
#define LONG_BLOCK_NS (100 * MS)

struct piece {
	const struct interval *interval;
	i64 left_at;
	u32 stack;
	u16 syscall;
	u8 state;
};

static bool lacks_stack(const struct thread *thread)
{
	return thread->stack >= OVER_RATE && thread->stack <= UNOBSERVED;
}

static struct stack_row *row_of(struct core *core, i32 slot)
{
	const struct thread *thread = thread_at(core, slot);
	/* Ids only go up, so within a window their mark and low bits tell them apart. */
	u64 stack = thread->stack >> 31 << 23 | (thread->stack & 0x7FFFFF);
	struct stack_row *row =
		ROW(core->sums.stacks,
		    (u64)slot << 42 | stack << 18 | thread->span_state << 16 | thread->span_syscall);

	row->slot = slot;
	row->stack = thread->stack;
	row->syscall = thread->span_syscall;
	row->state = thread->span_state;
	return row;
}

static void begin_span(struct thread *thread, const struct interval *interval)
{
	const struct event *record = interval->record;

	thread->in_span = interval->state == BLOCKED || (interval->left_cpu && record->ref);
	thread->left_at = record->time;
	thread->stack = interval->left_cpu ? record->ref : UNOBSERVED;
	thread->span_syscall = record->arg;
	thread->span_state = record->flags == TASK_D   ? LEFT_BLOCKED
			     : record->flags == TASK_R ? LEFT_PREEMPTED
						       : LEFT_ASLEEP;
}

/* A stack that was read while a block lasted is the stack of that block. */
static void use_reading(const struct slice *slice, struct thread *thread, const struct interval *interval)
{
	u32 number = map_get(&slice->readings.index, interval - slice->intervals.at);

	if (!number)
		return;
	const struct event *reading = slice->readings.rows.at[number - 1].event;
	if (thread->left_at <= (i64)reading->wide[1])
		thread->stack = reading->ref;
}

static void add(struct core *core, const struct thread *thread, const struct interval *interval)
{
	struct stack_row *row = row_of(core, interval->slot);
	i64 ns = interval->end - interval->start;

	row->count += interval->left_cpu;
	if (interval->state == UNKNOWN) /* the switch was seen, but not what followed */
		return;
	*(interval->state == BLOCKED ? &row->blocked_ns
	  : interval->state == SLEEP ? &row->sleep_ns
				     : &row->wait_ns) += ns;
	row->longest_ns = MAX(row->longest_ns, interval->end - thread->left_at);
}

void stacks_follow(struct core *core, struct output *out)
{
	const struct slice *slice = &core->slice;
	VECTOR(struct piece) pieces = { 0 };

	EACH(index, slice->off_cpu) {
		const struct interval *interval = &slice->intervals.at[*index];
		struct thread *thread = thread_at(core, interval->slot);

		if (interval->state == RUN || interval->state >= DEAD) {
			thread->in_span = false;
			continue;
		}
		bool goes_on =
			interval->carried || interval->began == BY_WAKEUP || interval->began == BY_MIGRATE;
		if (!goes_on || !thread->in_span)
			begin_span(thread, interval);
		if (!thread->in_span)
			continue;
		if (interval->state == BLOCKED && lacks_stack(thread))
			use_reading(slice, thread, interval);
		add(core, thread, interval);
		thread->in_span = interval->state != UNKNOWN;
		if (slice->detailed && thread->in_span && interval->end > interval->start)
			*PUSH(pieces) = (struct piece){ interval, thread->left_at, thread->stack,
							thread->span_syscall, thread->span_state };
	}
	if (!pieces.count)
		return;
	out->table = "stack_intervals";
	COLUMN_OF(out, "slot", pieces, row->interval->slot);
	COLUMN_OF(out, "start", pieces, row->interval->start);
	COLUMN_OF(out, "duration_ns", pieces, row->interval->end - row->interval->start);
	COLUMN_OF(out, "earlier_ns", pieces, row->interval->start - row->left_at);
	COLUMN_OF(out, "woken", pieces, (bool)(row->interval->state == WAIT && row->state != LEFT_PREEMPTED));
	COLUMN_OF(out, "ended", pieces,
		  (bool)(row->interval->state == WAIT && row->interval->ended == BY_SWITCH));
	COLUMN(out, pieces, stack);
	COLUMN(out, pieces, syscall);
	COLUMN(out, pieces, state);
	free(pieces.at);
}

void stacks_export(struct core *core, i64 window_start, struct output *out)
{
	i64 end = core->state.position;

	EACH(thread, core->state.threads) {
		if (!thread->in_span || thread->state != SLEEP || thread->active)
			continue;
		/* The accounting passes over a thread that sleeps through a window. */
		struct stack_row *row = row_of(core, thread - core->state.threads.at);
		row->sleep_ns += end - window_start;
		row->longest_ns = MAX(row->longest_ns, end - thread->left_at);
	}
	out->table = "stacks";
	COLUMN(out, core->sums.stacks.rows, slot);
	COLUMN(out, core->sums.stacks.rows, stack);
	COLUMN(out, core->sums.stacks.rows, syscall);
	COLUMN(out, core->sums.stacks.rows, state);
	COLUMN(out, core->sums.stacks.rows, count);
	COLUMN(out, core->sums.stacks.rows, blocked_ns);
	COLUMN(out, core->sums.stacks.rows, sleep_ns);
	COLUMN(out, core->sums.stacks.rows, wait_ns);
	COLUMN(out, core->sums.stacks.rows, longest_ns);
}

/* The threads that have been blocked for a while with no stack. */
void stacks_list_bare_blocks(const struct core *core, struct output *out)
{
	VECTOR(const struct thread *) bare = { 0 };

	EACH(slot, core->state.awake) {
		const struct thread *thread = thread_at(core, *slot);

		if (thread->state == BLOCKED && thread->in_span && lacks_stack(thread) &&
		    thread->left_at < core->state.position - LONG_BLOCK_NS)
			*PUSH(bare) = thread;
	}
	out->table = "blocks";
	COLUMN_OF(out, "tid", bare, (*row)->tid);
	COLUMN_OF(out, "left_at", bare, (*row)->left_at);
	free(bare.at);
}
