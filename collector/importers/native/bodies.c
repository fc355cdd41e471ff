/* Which event a line has. */
#include "bodies.h"

static const struct body NO_BODY = { .prio = NO_PRIO, .other_prio = NO_PRIO };

INLINE bool is_in_name(char c)
{
	return is_word(c) || c == '-';
}

INLINE bool is_in_terms(char c)
{
	return c != '/';
}

INLINE bool is_modifier(char c)
{
	return c && strchr("ukhpbeGHPSDIWRX", c);
}

INLINE bool read_colon(struct text *text)
{
	return eat(text, ":") && (some(text, is_blank) || !length(*text));
}

/* As in sched:sched_switch/call-graph=no/: and sched:sched_switch:k: */
bool read_name_end(struct text *text)
{
	struct text rest = *text;

	if (eat(text, "/"))
		return within(span(text, is_in_terms), 0, 200) && eat(text, "/") &&
		       within(span(text, is_letter), 0, 16) && read_colon(text);
	if (read_colon(text))
		return true;
	*text = rest;
	return eat(text, ":") && within(span(text, is_modifier), 1, 16) && read_colon(text);
}

static bool read_name(struct text *text, struct text *name)
{
	struct text start = *text, rest;

	*name = span(text, is_in_name);
	rest = *text;
	/* perf puts the subsystem first. */
	if (length(*name) && eat(&rest, ":")) {
		struct text second = span(&rest, is_in_name);

		if (within(second, 1, 80) && !memchr(start.at, '-', length(*name)) && read_name_end(&rest)) {
			*name = second;
			*text = rest;
			return true;
		}
	}
	return within(*name, 1, 80) && read_name_end(text);
}

bool skip_as(struct text name, struct words *words, struct body *body)
{
	*body = NO_BODY;
	body->kind = SKIPPED;
	body->name = meaning(words, NAME, name);
	return true;
}

static bool read_perf_loss(struct text text, struct body *body)
{
	int64_t count;

	span(&text, is_space);
	if (!eat(&text, "PERF_RECORD_LOST lost") || !(eat(&text, ": ") || eat(&text, " ")) ||
	    !number(&text, 15, &count))
		return false;
	body->kind = LOST;
	body->ref = count;
	return true;
}

static bool read_interrupt(struct text text, struct words *words, struct body *body)
{
	if (body->ref >> LAYER_SHIFT == LAYER_DEVICE)
		return (body->kind == IRQ_ENTER ? read_irq_entry : read_irq_exit)(text, words, body);
	body->flags = 1;
	return body->ref >> LAYER_SHIFT == LAYER_VECTOR || read_softirq(text, words, body);
}

static reader *const READERS[256] = {
	[SWITCH] = read_switch,	      [WAKING] = read_wakeup,	   [WAKEUP] = read_wakeup,
	[WAKEUP_NEW] = read_wakeup,   [MIGRATE] = read_migration,  [NEW_TASK] = read_new_task,
	[FORK] = read_fork,	      [RENAME] = read_rename,	   [EXEC] = read_exec,
	[IRQ_ENTER] = read_interrupt, [IRQ_EXIT] = read_interrupt, [SET_PRIO] = read_set_prio,
	[WORK_QUEUE] = read_work,     [WORK_ACTIVATE] = read_work, [WORK_START] = read_work,
	[WORK_END] = read_work,
};

static bool read_event(struct text text, struct words *words, struct body *body)
{
	struct text rest = after_period(text), name;

	*body = NO_BODY;
	if (read_usual_switch(text, words, body))
		return true;
	*body = NO_BODY;
	if (!read_name(&rest, &name))
		return read_perf_loss(text, body) || skip_as(TEXT("other"), words, body);

	int64_t event = meaning(words, EVENT, name);

	body->kind = event;
	body->ref = event >> 8;
	if (!READERS[body->kind])
		return skip_as(name, words, body);
	return READERS[body->kind](rest, words, body);
}

void read_body(struct text text, struct words *words, struct body *body)
{
	if (!read_event(text, words, body) || body->tid >= TID_LIMIT || body->other >= TID_LIMIT ||
	    (body->arg >= CPU_LIMIT && body->arg != NO_CPU))
		*body = NO_BODY;
}
