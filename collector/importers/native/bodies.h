/* The text of Linux's tracepoints, as the kernel, trace-cmd (plain and raw) and perf print it. */
#pragma once

#include "record.h"
#include "words.h"

enum { COMM = 16 }; /* the most bytes in a thread's name */

/* From all that follows a line's time. */
void read_body(struct text text, struct words *words, struct body *body);

/* Each reads the fields that follow the event's name into a body that has its kind, or returns false. */
typedef bool reader(struct text text, struct words *words, struct body *body);
reader read_switch, read_wakeup, read_migration, read_new_task, read_fork, read_rename, read_exec,
	read_set_prio;
reader read_irq_entry, read_irq_exit, read_softirq, read_work;
/* This one takes the event's name too. Nearly every switch is spelled so. */
reader read_usual_switch;

/* Takes the colon that ends an event's name, and what perf was told about the event. */
bool read_name_end(struct text *text);
bool skip_as(struct text name, struct words *words, struct body *body);

/* perf may print a period before the event's name. */
INLINE struct text after_period(struct text text)
{
	span(&text, is_space);

	struct text rest = text;

	return some(&rest, is_digit) && some(&rest, is_blank) ? rest : text;
}

INLINE bool read_id(struct text *text, uint32_t *id)
{
	int64_t value;
	bool found = number(text, 7, &value);

	*id = value;
	return found;
}

INLINE bool read_prio(struct text *text, int16_t *prio)
{
	int64_t value = 0;
	bool found = signed_number(text, 3, &value);

	*prio = value;
	return found;
}

/* :TID [PRIO], as trace-cmd's plugin and Linux 2.6 follow a name. */
INLINE bool read_task(struct text *text, uint32_t *tid, int16_t *prio)
{
	return eat(text, ":") && read_id(text, tid) && eat(text, " [") && read_prio(text, prio) &&
	       eat(text, "]");
}

INLINE bool field_ends(struct text text)
{
	return !length(text) || is_space(*text.at);
}
