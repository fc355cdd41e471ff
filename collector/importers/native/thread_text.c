/* The spellings of wake-ups, migrations and the other events of one thread. */
#include "bodies.h"

static bool named(struct text name, struct words *words, struct body *body)
{
	body->name = meaning(words, NAME, name);
	return true;
}

INLINE bool read_cpu(struct text *text, uint16_t *cpu)
{
	int64_t value;
	bool found = number(text, 4, &value);

	*cpu = value;
	return found;
}

INLINE bool read_pid_and_prio(struct text *text, struct body *body)
{
	return eat(text, " pid=") && read_id(text, &body->tid) && eat(text, " prio=") &&
	       read_prio(text, &body->prio);
}

INLINE bool only_space(struct text text)
{
	return !length(trim(text));
}

/* It stays put if the field is not there, and `success` is then -1. */
INLINE bool read_success(struct text *text, int64_t *success)
{
	struct text rest = *text;

	if (!eat(&rest, " success=") || !number(&rest, 1, success)) {
		*success = -1;
		return false;
	}
	*text = rest;
	return true;
}

static bool woken(struct text name, int64_t success, struct words *words, struct body *body)
{
	return success ? named(name, words, body) : skip_as(TEXT("failed sched_wakeup"), words, body);
}

bool read_wakeup(struct text text, struct words *words, struct body *body)
{
	int64_t success;

	span(&text, is_space);

	struct text fields = text;

	if (eat(&fields, "comm="))
		EACH(name, rest, fields, COMM) {
			if (!read_pid_and_prio(&rest, body))
				continue;
			read_success(&rest, &success);
			if (eat(&rest, " target_cpu=") && read_cpu(&rest, &body->arg) && field_ends(rest))
				return woken(name, success, words, body);
		}
	/* trace-cmd's plugin */
	EACH(name, rest, text, COMM) {
		if (!read_task(&rest, &body->tid, &body->prio))
			continue;
		if (!read_success(&rest, &success))
			eat(&rest, "<CANT FIND FIELD success>");
		if (eat(&rest, " CPU:") && read_cpu(&rest, &body->arg) && field_ends(rest))
			return woken(name, success, words, body);
	}
	/* Linux 2.6.31 and 2.6.32 */
	if (eat(&text, "task "))
		EACH(name, rest, text, COMM) {
			body->arg = NO_CPU;
			if (read_task(&rest, &body->tid, &body->prio) && read_success(&rest, &success) &&
			    (only_space(rest) || (eat(&rest, " [") && read_cpu(&rest, &body->arg) &&
						  eat(&rest, "]") && only_space(rest))))
				return woken(name, success, words, body);
		}
	return false;
}

static bool read_origin(struct text *text, bool old, struct body *body)
{
	if (old)
		return read_task(text, &body->tid, &body->prio) && eat(text, " from: ");
	return read_pid_and_prio(text, body) && (!eat(text, " load=") || some(text, is_digit)) &&
	       eat(text, " orig_cpu=");
}

bool read_migration(struct text text, struct words *words, struct body *body)
{
	span(&text, is_space);

	bool old = eat(&text, "task ");
	uint16_t from;

	if (!old && !eat(&text, "comm="))
		return false;
	EACH(name, rest, text, COMM) {
		if (!read_origin(&rest, old, body))
			continue;

		struct text origin = span(&rest, is_digit);

		if (!(old ? some(&rest, is_blank) && eat(&rest, "to: ") : eat(&rest, " dest_cpu=")))
			continue;

		struct text target = span(&rest, is_digit);

		if (!within(origin, 1, 4) || !within(target, 1, 4) || !field_ends(rest))
			continue;
		if (equal(origin, target)) /* the kernel does not count these */
			return skip_as(TEXT("sched_migrate_task to the same CPU"), words, body);
		read_cpu(&origin, &from);
		read_cpu(&target, &body->arg);
		body->ref = from;
		return named(name, words, body);
	}
	return false;
}

bool read_new_task(struct text text, struct words *words, struct body *body)
{
	span(&text, is_space);
	if (eat(&text, "pid=") && read_id(&text, &body->tid) && eat(&text, " comm="))
		EACH(name, rest, text, COMM)
			if (eat(&rest, " clone_flags="))
				return named(name, words, body);
	return false;
}

bool read_fork(struct text text, struct words *words, struct body *body)
{
	span(&text, is_space);
	if (eat(&text, "parent_comm=") || eat(&text, "comm=")) {
		EACH(parent, child, text, COMM)
			if ((eat(&child, " parent_pid=") || eat(&child, " pid=")) && some(&child, is_digit) &&
			    eat(&child, " child_comm="))
				EACH(name, rest, child, COMM)
					if (eat(&rest, " child_pid=") && read_id(&rest, &body->tid) &&
					    field_ends(rest))
						return named(name, words, body);
	} else if (eat(&text, "parent ")) { /* Linux 2.6 */
		EACH(parent, child, text, COMM)
			if (eat(&child, ":") && some(&child, is_digit) && some(&child, is_blank) &&
			    eat(&child, "child "))
				EACH(name, rest, child, COMM)
					if (eat(&rest, ":") && read_id(&rest, &body->tid) && only_space(rest))
						return named(name, words, body);
	}
	return false;
}

bool read_rename(struct text text, struct words *words, struct body *body)
{
	span(&text, is_space);
	/* Some kernels leave out the pid. The thread's next event then brings its new name. */
	if (eat(&text, "pid=") && !(read_id(&text, &body->tid) && eat(&text, " ")))
		return false;
	if (eat(&text, "oldcomm="))
		EACH(old, new, text, COMM)
			if (eat(&new, " newcomm="))
				EACH(name, rest, new, COMM)
					if (eat(&rest, " oom_score_adj="))
						return named(name, words, body);
	return false;
}

bool read_exec(struct text text, struct words *words, struct body *body)
{
	(void)words;
	span(&text, is_space);
	if (eat(&text, "filename="))
		EACH(file, rest, text, SIZE_MAX)
			if (eat(&rest, " pid=") && read_id(&rest, &body->tid) && eat(&rest, " old_pid=") &&
			    read_id(&rest, &body->other) && field_ends(rest))
				return true;
	return false;
}

bool read_set_prio(struct text text, struct words *words, struct body *body)
{
	span(&text, is_space);
	if (eat(&text, "comm="))
		EACH(name, rest, text, COMM)
			if (eat(&rest, " pid=") && read_id(&rest, &body->tid) && eat(&rest, " oldprio=") &&
			    read_prio(&rest, &body->other_prio) && eat(&rest, " newprio=") &&
			    read_prio(&rest, &body->prio) && field_ends(rest)) {
				body->flags = body->prio < body->other_prio;
				return named(name, words, body);
			}
	return false;
}
