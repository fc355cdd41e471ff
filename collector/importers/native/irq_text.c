/* The spellings of interrupts. The body comes with its layer in `ref`. */
#include "bodies.h"

static bool read_irq(struct text *text, struct body *body)
{
	uint32_t irq;

	span(text, is_space);
	if (!eat(text, "irq=") || !read_id(text, &irq))
		return false;
	body->ref |= irq;
	return true;
}

bool read_irq_entry(struct text text, struct words *words, struct body *body)
{
	if (!read_irq(&text, body) || !(eat(&text, " name=") || eat(&text, " handler=")))
		return false;
	body->other_name = meaning(words, NAME, trim(text));
	return true;
}

bool read_irq_exit(struct text text, struct words *words, struct body *body)
{
	(void)words;
	if (!read_irq(&text, body) || !(eat(&text, " ret=") || eat(&text, " return=")))
		return false;
	if (eat(&text, "unhandled") || eat(&text, "0"))
		return true;
	body->flags = 1;
	return eat(&text, "handled") || some(&text, is_digit);
}

bool read_softirq(struct text text, struct words *words, struct body *body)
{
	int64_t vector, by_name = -1;

	span(&text, is_space);

	bool old = eat(&text, "softirq=");

	if (!(old || eat(&text, "vec=")) || !number(&text, 2, &vector))
		return false;

	struct text rest = text, action;

	/* The name counts, since 2.6.32 renumbered them. */
	if ((eat(&rest, " [action=") || eat(&rest, " action=")) && length(action = span(&rest, is_word)))
		by_name = meaning(words, SOFTIRQ, action);
	else if (old || !field_ends(text))
		return false;
	body->ref |= by_name < 0 ? vector : by_name;
	return true;
}
