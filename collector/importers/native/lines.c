#include "lines.h"

#include "bodies.h"

enum { LONGEST_HEAD = 160 };
static const uint64_t LATEST_NS = 7000000000000000000;

size_t count_lines(struct text chunk)
{
	size_t count = 0;

	for (const char *at = chunk.at; (at = memchr(at, '\n', chunk.end - at)); at++)
		count++;
	return count;
}

INLINE bool is_in_seconds(char c)
{
	return is_digit(c) || c == '.';
}

/* HEAD SECONDS: BODY, with no colon and space earlier. Leaves only the head, and returns the body's start. */
static const char *cut_at_time(struct text *line, int64_t *time)
{
	const char *colon = find(*line, ": ", 0);
	uint64_t ns;

	if (!colon)
		return NULL;

	struct text head = trim_end((struct text){ line->at, colon }, is_in_seconds),
		    seconds = { head.end, colon };

	if (!length(head) || *--head.end != ' ' || !read_seconds(&seconds, &ns) || length(seconds) ||
	    ns >= LATEST_NS)
		return NULL;
	*line = head;
	*time = ns;
	return colon + 2;
}

/* Each of these returns where the body begins. This one may give up, with NULL. */
static const char *read_usual(struct text text, enum dialect dialect, struct words *words,
			      struct record *record)
{
	const char *body = cut_at_time(&text, &record->time);
	struct front front;

	if (length(text) > LONGEST_HEAD || !read_front(text, dialect, NOTHING, &front))
		return NULL;
	take_prefix(&front, dialect);
	record->head = head_of(&front, words);
	return record->head.cpu == NO_CPU ? NULL : body;
}

static const char *read_unusual(struct text text, enum dialect dialect, struct words *words,
				struct record *record, struct line *line)
{
	struct front front;

	if (!read_front(text, dialect, TIME, &front) || front.time >= LATEST_NS) {
		record->time = -1;
		record->head = NO_HEAD;
		line->is_remark = true;
		return text.end;
	}

	struct text prefix = take_prefix(&front, dialect);

	record->time = front.time;
	record->head = head_of(&front, words);
	if (length(prefix))
		line->instance = meaning(words, INSTANCE, prefix);
	return front.end;
}

/*
 * Of two names with one checksum, the first to be met gets it as its code, and a trace's digest covers the
 * codes. So the order of these three loops is fixed.
 */
bool read_lines(struct text chunk, enum dialect dialect, struct words *words, int64_t first_number,
		size_t count, struct record *records, struct line *lines)
{
	const char *start = chunk.at, *at = start;

	for (size_t i = 0; i < count; i++) {
		const char *end = memchr(at, '\n', chunk.end - at);

		if (!end)
			return false;

		const char *body = read_usual((struct text){ at, end }, dialect, words, &records[i]);

		lines[i] =
			(struct line){ .body = body ? body - start : -1, .end = end - start, .instance = -1 };
		records[i].order = first_number + i;
		at = end + 1;
	}
	for (size_t i = 0; i < count; i++)
		if (lines[i].body < 0) {
			struct text text = { i ? start + lines[i - 1].end + 1 : start, start + lines[i].end };

			lines[i].body = read_unusual(text, dialect, words, &records[i], &lines[i]) - start;
		}
	for (size_t i = 0; i < count; i++) {
		read_body((struct text){ start + lines[i].body, start + lines[i].end }, words,
			  &records[i].body);
		if (records[i].head.cpu == NO_CPU)
			records[i].body.kind = UNREADABLE;
	}
	return true;
}
