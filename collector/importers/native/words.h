/* What a word of a line stands for. Python says so once, and a cache answers from then on. */
#pragma once

#include "text.h"

/* In the order of the functions in tracepoints.py's `vocabulary`. */
enum topic { NAME, EVENT, STATE, PLUGIN_STATE, SOFTIRQ, INSTANCE };

enum { LONGEST_CACHED = 48, CACHE_BITS = 16, CACHE_WAYS = 4 };

struct word {
	uint64_t key[LONGEST_CACHED / 8];
	uint64_t tag; /* its topic and length; 0 in a free place */
	int64_t meaning;
};

struct word_cache {
	struct word words[(1 << CACHE_BITS) + CACHE_WAYS];
};

struct words {
	struct word_cache *cache;
	/* Returns false if it has failed, and is then not called again. */
	bool (*ask)(struct words *words, enum topic topic, struct text text, int64_t *meaning);
	bool failed;
};

int64_t meaning(struct words *words, enum topic topic, struct text text);
