/* The spellings of sched_switch. */
#include "bodies.h"

#define NEXT " next_comm="
enum { LONGEST_HALF = 511 };

INLINE bool is_in_state(char c)
{
	return is_word(c) || c == '|' || c == '+';
}

INLINE bool read_state(struct text *text, struct text *state)
{
	return within(*state = span(text, is_in_state), 1, 20);
}

static bool set_leaving(struct text name, int64_t state, struct words *words, struct body *body)
{
	if (state < 0)
		return false;
	body->kind = SWITCH;
	body->flags = state;
	body->name = meaning(words, NAME, name);
	return true;
}

static bool read_leaving(struct text text, struct words *words, struct body *body)
{
	struct text state;

	if (!eat(&text, "prev_comm="))
		return false;
	EACH(name, rest, text, COMM)
		if (eat(&rest, " prev_pid=") && read_id(&rest, &body->tid) && eat(&rest, " prev_prio=") &&
		    read_prio(&rest, &body->prio) && eat(&rest, " prev_state=") &&
		    read_state(&rest, &state) && (!length(rest) || equal(rest, TEXT(" ==>"))))
			return set_leaving(name, meaning(words, STATE, state), words, body) &&
			       body->tid < TID_LIMIT;
	return false;
}

static bool read_arriving(struct text text, struct words *words, struct body *body)
{
	if (length(text) > LONGEST_HALF)
		return false;
	EACH(name, rest, text, COMM)
		if (eat(&rest, " next_pid=") && read_id(&rest, &body->other) && eat(&rest, " next_prio=") &&
		    read_prio(&rest, &body->other_prio) && field_ends(rest)) {
			body->other_name = meaning(words, NAME, name);
			return body->other < TID_LIMIT;
		}
	return false;
}

bool read_usual_switch(struct text text, struct words *words, struct body *body)
{
	struct text first = after_period(text);

	eat(&first, "sched:");
	if (!eat(&first, "sched_switch") || !(first.end = find(first, NEXT, 3)) ||
	    first.end - text.at > LONGEST_HALF)
		return false;
	return read_name_end(&first) && read_leaving(first, words, body) &&
	       read_arriving((struct text){ first.end + strlen(NEXT), text.end }, words, body);
}

struct short_switch {
	struct text name, state, next_name;
};

/* NAME:TID [PRIO] STATE ==> NAME:TID [PRIO]. Linux 2.6 has the state in brackets. */
static bool read_short(struct text text, bool old, struct short_switch *found, struct body *body)
{
	EACH(name, rest, text, COMM) {
		if (!read_task(&rest, &body->tid, &body->prio) ||
		    !(old ? eat(&rest, " (") : eat(&rest, " ")) || !read_state(&rest, &found->state) ||
		    (old && !eat(&rest, ")")) || !eat(&rest, " ==> "))
			continue;
		EACH(next_name, last, rest, COMM)
			if (read_task(&last, &body->other, &body->other_prio)) {
				found->name = name;
				found->next_name = next_name;
				return true;
			}
	}
	return false;
}

/* As trace-cmd's plugin or Linux 2.6 prints it, or with a first name that holds NEXT. */
bool read_switch(struct text text, struct words *words, struct body *body)
{
	struct text task = text;
	struct short_switch found;

	span(&task, is_space);

	bool plugin = read_short(task, false, &found, body);

	if (plugin || (eat(&task, "task ") && read_short(task, true, &found, body))) {
		if (!set_leaving(found.name, meaning(words, plugin ? PLUGIN_STATE : STATE, found.state),
				 words, body))
			return false;
		body->other_name = meaning(words, NAME, found.next_name);
		return true;
	}
	EACH(first, second, text, SIZE_MAX)
		if (eat(&second, " ==>" NEXT)) {
			bool left = length(first) + strlen("sched_switch: ") <= LONGEST_HALF &&
				    read_leaving(first, words, body);

			return read_arriving(second, words, body) && left;
		}
	return false;
}
