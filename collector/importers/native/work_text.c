/* The spellings of the workqueue events. */
#include "bodies.h"

INLINE bool is_hex(char c)
{
	return is_digit(c) || (c >= 'a' && c <= 'f');
}

INLINE bool is_underscore(char c)
{
	return c == '_';
}

INLINE bool is_visible(char c)
{
	return !is_space(c);
}

static bool read_hidden(struct text *text)
{
	if (eat(text, "null)") || eat(text, "nil)"))
		return true;
	span(text, is_underscore);
	if (!eat(text, "ptrval"))
		return false;
	span(text, is_underscore);
	return eat(text, ")");
}

static bool read_address(struct text *text, uint64_t *address)
{
	if (eat(text, "("))
		return read_hidden(text);
	eat(text, "0x");

	struct text digits = span(text, is_hex);

	if (!within(digits, 1, 16) || some(text, is_word))
		return false;
	for (const char *digit = digits.at; digit < digits.end; digit++)
		*address = *address << 4 | (is_digit(*digit) ? *digit - '0' : *digit - 'a' + 10);
	return true;
}

static bool is_address(struct text text)
{
	eat(&text, "0x");
	return within(span(&text, is_hex), 8, 16) && !length(text);
}

static bool read_queue(struct text text, struct words *words, struct body *body)
{
	int64_t cpu;

	EACH(front, cpus, text, SIZE_MAX) {
		if (!eat(&cpus, " req_cpu="))
			continue;
		eat(&cpus, "-");
		if (!some(&cpus, is_digit) || !eat(&cpus, " cpu=") || !signed_number(&cpus, 10, &cpu) ||
		    !field_ends(cpus))
			continue;
		body->arg = cpu >= 0 && cpu < CPU_LIMIT ? cpu : NO_CPU;
		EACH(item, queue, front, SIZE_MAX)
			if (eat(&queue, " workqueue=")) {
				/* Older kernels print the workqueue's address, which says nothing to a
				 * reader. */
				body->ref = is_address(queue) ? 0 : meaning(words, NAME, queue);
				return true;
			}
		break;
	}
	return false;
}

bool read_work(struct text text, struct words *words, struct body *body)
{
	span(&text, is_space);

	struct text rest = text, function;

	if (!(eat(&rest, "work struct") || eat(&rest, "work")) || !(eat(&rest, " ") || eat(&rest, "=")))
		return false;
	span(&rest, is_blank);
	if (!read_address(&rest, &body->wide))
		return false;
	eat(&rest, ":");
	if ((eat(&rest, " function ") || eat(&rest, " function=")) &&
	    length(function = span(&rest, is_visible))) {
		const char *offset = find(function, "+0x", 0);

		body->other_name =
			meaning(words, NAME, (struct text){ function.at, offset ? offset : function.end });
	}
	body->arg = NO_CPU;
	return body->kind != WORK_QUEUE || read_queue(text, words, body);
}
