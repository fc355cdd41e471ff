/* A chunk of ftrace or perf text into records, one for each line. */
#pragma once

#include "heads.h"

/* What else a line has. linux_text.py's _LINE. */
struct line {
	int32_t body, end; /* where the text after its time lies in the chunk */
	int16_t instance; /* -1 if it names none */
	int16_t is_remark; /* it has no head and time */
};

size_t count_lines(struct text chunk);
/* Fills `count` of each, or returns false if the chunk has fewer lines. */
bool read_lines(struct text chunk, enum dialect dialect, struct words *words, int64_t first_number,
		size_t count, struct record *records, struct line *lines);
