#include "words.h"

static int64_t ask(struct words *words, enum topic topic, struct text text)
{
	int64_t answer = 0;

	words->failed = words->failed || !words->ask(words, topic, text, &answer);
	return words->failed ? 0 : answer;
}

/* Loads that overlap cover the text with no loop over bytes. With the length, they tell any two apart. */
static size_t make_key(struct text text, uint64_t *key)
{
	size_t size = length(text), count = 0;
	uint32_t front, back;

	if (size >= 8) {
		for (; 8 * count + 8 < size; count++)
			memcpy(&key[count], text.at + 8 * count, 8);
		memcpy(&key[count], text.end - 8, 8);
	} else if (size >= 4) {
		memcpy(&front, text.at, 4);
		memcpy(&back, text.end - 4, 4);
		key[0] = (uint64_t)front << 32 | back;
	} else {
		const uint8_t *bytes = (const uint8_t *)text.at;

		key[0] = size ? bytes[0] << 16 | bytes[size / 2] << 8 | bytes[size - 1] : 0;
	}
	return count + 1;
}

int64_t meaning(struct words *words, enum topic topic, struct text text)
{
	if (length(text) > LONGEST_CACHED)
		return ask(words, topic, text);

	uint64_t key[LONGEST_CACHED / 8], tag = (topic + 1) << 8 | length(text), hash = tag;
	size_t count = make_key(text, key);

	for (size_t i = 0; i < count; i++)
		hash = (hash ^ hash >> 32 ^ key[i]) * 0x9E3779B97F4A7C15;

	struct word *ways = &words->cache->words[hash >> (64 - CACHE_BITS)], *word = ways;

	for (; word < ways + CACHE_WAYS && word->tag; word++) {
		uint64_t differs = word->tag ^ tag;

		for (size_t i = 0; i < count; i++)
			differs |= word->key[i] ^ key[i];
		if (!differs)
			return word->meaning;
	}

	int64_t answer = ask(words, topic, text);

	if (!words->failed) {
		word = word < ways + CACHE_WAYS ? word : &ways[(hash >> 32) % CACHE_WAYS];
		memcpy(word->key, key, 8 * count);
		word->tag = tag;
		word->meaning = answer;
	}
	return answer;
}
