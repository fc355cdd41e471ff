#include "heads.h"

#include <stdio.h>

enum { LONGEST_COMM = 255 };

INLINE bool is_dash(char c)
{
	return c == '-';
}

INLINE bool is_flag(char c)
{
	return c == '.' || is_word(c);
}

INLINE bool is_visible(char c)
{
	return !is_space(c);
}

bool read_seconds(struct text *text, uint64_t *ns)
{
	static const int scales[] = { 1000, 100, 10, 1 };
	int64_t whole, fraction;
	int decimals;

	if (!number(text, 10, &whole) || !eat(text, ".") || (decimals = number(text, 9, &fraction)) < 6)
		return false;
	*ns = (uint64_t)whole * 1000000000 + fraction * scales[decimals - 6];
	return true;
}

static bool read_microseconds(struct text *text, uint64_t *ns)
{
	int64_t us;

	if (!number(text, 15, &us) || !eat(text, "us"))
		return false;
	if (length(*text) && memchr(" +!#*@$", *text->at, 7)) /* how long it is until the next line */
		text->at++;
	*ns = us * 1000;
	return true;
}

INLINE bool read_sequel(struct text text, enum sequel sequel, struct front *front)
{
	bool spaced = some(&text, is_space), timed;
	struct text start = text;

	if (sequel == NOTHING)
		return !length(text);
	if (sequel == TICKS)
		timed = some(&text, is_digit);
	else if (!(timed = read_seconds(&text, &front->time)))
		text = start, timed = read_microseconds(&text, &front->time);
	if (!spaced || !timed || !eat(&text, ": "))
		return false;
	front->end = text.at;
	return true;
}

INLINE bool read_flags(struct text *text, struct front *front)
{
	struct text flags = span(text, is_flag);

	if (!within(flags, 3, 8) || !(*flags.at == '.' || is_letter(*flags.at)))
		return false;
	front->flags = flags;
	return true;
}

INLINE bool read_cpu(struct text *text, struct front *front)
{
	return eat(text, "[") && number(text, 4, &front->cpu) >= 3 && eat(text, "]");
}

/* TID (PID) [CPU] FLAGS, or TID (PID) CPUFLAGS. */
INLINE bool read_ftrace(struct text *text, enum dialect dialect, struct front *front)
{
	if (!number(text, 7, &front->tid) || !some(text, is_space))
		return false;
	if (eat(text, "(")) {
		span(text, is_blank);
		if (!(number(text, 7, &front->pid) || some(text, is_dash)) || !eat(text, ")") ||
		    !some(text, is_space))
			return false;
	}
	if (dialect == LATENCY)
		return number(text, 4, &front->cpu) && read_flags(text, front);
	if (!read_cpu(text, front))
		return false;

	struct text flagged = *text;

	if (some(&flagged, is_space) && read_flags(&flagged, front))
		*text = flagged;
	return true;
}

INLINE bool read_perf_id(struct text *text, int64_t *id)
{
	*id = NO_TID;
	return eat(text, "-1") || number(text, 7, id);
}

/* PID/TID [CPU] */
INLINE bool read_perf(struct text *text, struct front *front)
{
	if (!read_perf_id(text, &front->tid))
		return false;
	if (eat(text, "/")) {
		front->pid = front->tid < 0 ? 0 : front->tid;
		if (!read_perf_id(text, &front->tid))
			return false;
	}
	return some(text, is_space) && read_cpu(text, front);
}

/* The shortest comm wins. One has 15 bytes, too few to pass for a head and a time with six decimals. */
bool read_front(struct text line, enum dialect dialect, enum sequel sequel, struct front *front)
{
	while (eat(&line, "    "))
		;
	span(&line, is_blank);
	for (struct text rest = line; length(rest);) {
		struct text comm, ids;

		if (dialect == PERF) {
			comm = (struct text){ line.at, span(&rest, is_space).at };
			ids = rest;
			span(&rest, is_visible);
		} else {
			const char *dash = memchr(rest.at, '-', length(rest));

			if (!dash)
				break;
			comm = trim_end((struct text){ line.at, dash }, is_blank);
			rest.at = dash + 1;
			ids = rest;
		}
		if (length(comm) > LONGEST_COMM)
			break;
		*front = (struct front){ .comm = comm, .flags = TEXT("") };
		if ((dialect == PERF ? read_perf(&ids, front) : read_ftrace(&ids, dialect, front)) &&
		    read_sequel(ids, sequel, front))
			return true;
	}
	return false;
}

struct text take_prefix(struct front *front, enum dialect dialect)
{
	struct text whole = front->comm;
	const char *colon = length(whole) > (dialect == LATENCY ? 8 : 16) ? find(whole, ": ", 0) : NULL;

	if (!colon)
		return TEXT("");
	front->comm = trim((struct text){ colon + 2, whole.end });
	return (struct text){ whole.at, colon };
}

static enum context context_of(struct text flags)
{
	bool hard = false, soft = false;

	for (const char *flag = flags.at; flag < flags.end; flag++) {
		hard |= ((*flag | 32) == 'h') | ((*flag | 32) == 'z');
		soft |= *flag == 's';
	}
	return hard ? IN_HARD_IRQ : soft ? IN_SOFTIRQ : length(flags) ? IN_TASK : IN_UNKNOWN;
}

/* ftrace and perf each have a way to say that they don't know the name. */
static bool is_unnamed(struct text comm, int tid)
{
	char digits[16];

	if (!eat(&comm, ":"))
		return equal(comm, TEXT("<...>"));

	int size = snprintf(digits, sizeof(digits), "%d", tid);

	return equal(comm, (struct text){ digits, digits + size });
}

struct head head_of(const struct front *front, struct words *words)
{
	struct text comm = trim_end(front->comm, is_space);
	uint32_t name = is_unnamed(comm, front->tid) ? 0 : meaning(words, NAME, comm);

	if (front->cpu >= CPU_LIMIT || front->tid >= TID_LIMIT || front->pid >= TID_LIMIT)
		return NO_HEAD;
	return (struct head){ front->cpu, context_of(front->flags), front->tid, name, front->pid };
}
