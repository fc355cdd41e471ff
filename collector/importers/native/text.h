/* Reading a piece of text from its front. Whatever returns false may have moved on, unless it says not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

struct text {
	const char *at, *end;
};

#define TEXT(literal) ((struct text){ literal, &literal[sizeof(literal) - 1] })

/*
 * Each way to cut `whole` into a `front` of up to `most` bytes and the `rest`, the longest front first.
 * A name can hold anything, so only what follows it shows where it ends.
 */
#define EACH(front, rest, whole, most)                                                                       \
	for (struct text front = first_bytes(whole, most), rest, *more_##front = &front;                     \
	     more_##front && (rest = (struct text){ front.end, (whole).end }, true);                         \
	     front.end > front.at ? (void)front.end-- : (void)(more_##front = NULL))

INLINE size_t length(struct text text)
{
	return text.end - text.at;
}

INLINE struct text first_bytes(struct text text, size_t most)
{
	return (struct text){ text.at, length(text) < most ? text.end : text.at + most };
}

INLINE bool equal(struct text one, struct text other)
{
	return length(one) == length(other) && !memcmp(one.at, other.at, length(other));
}

INLINE bool is_blank(char c)
{
	return c == ' ';
}

INLINE bool is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

INLINE bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

INLINE bool is_letter(char c)
{
	return (c | 32) >= 'a' && (c | 32) <= 'z';
}

INLINE bool is_word(char c)
{
	return is_letter(c) || is_digit(c) || c == '_';
}

/* It stays put if the literal is not there. */
INLINE bool eat(struct text *text, const char *literal)
{
	size_t size = strlen(literal);

	if (length(*text) < size || memcmp(text->at, literal, size))
		return false;
	text->at += size;
	return true;
}

/* Takes all the bytes that fit. */
INLINE struct text span(struct text *text, bool (*fits)(char))
{
	const char *start = text->at, *at = start;

	while (at < text->end && fits(*at))
		at++;
	text->at = at;
	return (struct text){ start, at };
}

INLINE bool some(struct text *text, bool (*fits)(char))
{
	return length(span(text, fits));
}

INLINE bool within(struct text text, size_t least, size_t most)
{
	return length(text) >= least && length(text) <= most;
}

INLINE struct text trim_end(struct text text, bool (*fits)(char))
{
	while (text.end > text.at && fits(text.end[-1]))
		text.end--;
	return text;
}

INLINE struct text trim(struct text text)
{
	span(&text, is_space);
	return trim_end(text, is_space);
}

/* Of one to `most` digits. Returns how many it took. */
INLINE int number(struct text *text, int most, int64_t *value)
{
	const char *start = text->at, *at = start, *end = first_bytes(*text, most).end;
	int64_t sum = 0;

	while (at < end && is_digit(*at))
		sum = sum * 10 + (*at++ - '0');
	text->at = at;
	*value = sum;
	return at - start;
}

INLINE bool signed_number(struct text *text, int most, int64_t *value)
{
	bool negative = eat(text, "-");

	if (!number(text, most, value))
		return false;
	*value = negative ? -*value : *value;
	return true;
}

/* The literal's first place, or NULL. The search is for its byte at `rare`. */
INLINE const char *find(struct text text, const char *literal, size_t rare)
{
	size_t size = strlen(literal);

	while (length(text) >= size) {
		const char *hit = memchr(text.at + rare, literal[rare], length(text) - size + 1);

		if (!hit)
			break;
		if (!memcmp(hit - rare, literal, size))
			return hit - rare;
		text.at = hit - rare + 1;
	}
	return NULL;
}
