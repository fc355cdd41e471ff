/*
 * A record is 18 words of 32 bits. Each is stored as how it differs from a guess, in 0, 1, 2 or 4 bytes, and
 * five bytes in front say which. A name's guess is its thread's last name; any other word's is the word in
 * the record before. zstd packs no tighter at its fastest, and takes several times as long.
 */
#include "pages.h"

#include <string.h>

#define WORD(field) (offsetof(struct record, field) / 4)
enum { WORDS = sizeof(struct record) / 4, SIZES_BYTES = 5, NAMES = 1024 };

struct guesses {
	uint32_t previous[WORDS], names[NAMES];
};

bool in_order(const struct record *records, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (records[i].time < records[i - 1].time ||
		    (records[i].time == records[i - 1].time && records[i].order < records[i - 1].order))
			return false;
	return true;
}

/* A tid comes before its name, so `previous` has this record's by then. */
static inline uint32_t *guess(struct guesses *guesses, size_t word)
{
	size_t tid = word == WORD(head.current_name) ? WORD(head.current)
		     : word == WORD(body.name)	     ? WORD(body.tid)
		     : word == WORD(body.other_name) ? WORD(body.other)
						     : 0;

	return tid ? &guesses->names[guesses->previous[tid] % NAMES] : &guesses->previous[word];
}

size_t pack(const struct record *records, size_t count, uint8_t *page)
{
	struct guesses guesses = { 0 };
	uint8_t *at = page;

	for (size_t row = 0; row < count; row++) {
		uint32_t words[WORDS];
		uint64_t sizes = 0;
		uint8_t *front = at;

		memcpy(words, &records[row], sizeof(words));
		at += SIZES_BYTES;
#pragma GCC unroll 18
		for (size_t i = 0; i < WORDS; i++) {
			uint32_t *guessed = guess(&guesses, i), change = words[i] ^ *guessed;
			uint64_t size = (change > 0) + (change > 0xFF) + (change > 0xFFFF);

			*guessed = words[i];
			memcpy(at, &change, 4);
			at += 1 << size >> 1;
			sizes |= size << 2 * i;
		}
		memcpy(front, &sizes, SIZES_BYTES);
	}
	memset(at, 0, MOST_PACKED_BYTES);
	return at + MOST_PACKED_BYTES - page;
}

bool unpack(const uint8_t *page, size_t size, struct record *records, size_t count)
{
	static const uint32_t masks[] = { 0, 0xFF, 0xFFFF, 0xFFFFFFFF };
	struct guesses guesses = { 0 };
	const uint8_t *at = page;

	for (size_t row = 0; row < count; row++) {
		uint64_t sizes;

		if (page + size - at < MOST_PACKED_BYTES)
			return false;
		memcpy(&sizes, at, 8);
		at += SIZES_BYTES;
#pragma GCC unroll 18
		for (size_t i = 0; i < WORDS; i++, sizes >>= 2) {
			uint32_t *guessed = guess(&guesses, i), word;

			memcpy(&word, at, 4);
			at += 1 << (sizes & 3) >> 1;
			*guessed = word = *guessed ^ (word & masks[sizes & 3]);
			memcpy((char *)&records[row] + 4 * i, &word, 4);
		}
	}
	return true;
}
