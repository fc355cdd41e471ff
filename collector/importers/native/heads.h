/* The front of a line: who and where, then when. */
#pragma once

#include "record.h"
#include "words.h"

/* As linux_text.py's DIALECTS. LATENCY is also what `trace-cmd report -l` prints. */
enum dialect { FTRACE, LATENCY, PERF, DIALECTS };

/* What must follow the head. */
enum sequel { NOTHING, TIME, TICKS };

struct front {
	struct text comm, flags;
	int64_t tid, pid, cpu;
	uint64_t time;
	const char *end;
};

static const struct head NO_HEAD = { .cpu = NO_CPU, .current = NO_TID };

bool read_front(struct text line, enum dialect dialect, enum sequel sequel, struct front *front);
bool read_seconds(struct text *text, uint64_t *ns);
/* Takes from the comm, and returns, the name of a file or an instance that stands before it. */
struct text take_prefix(struct front *front, enum dialect dialect);
struct head head_of(const struct front *front, struct words *words);
