/* What survey.py learns from every record. */
#pragma once

#include "record.h"

/* survey.py's _TALLY. */
struct tally {
	int64_t kinds[256], lost, disagreeing, first, last;
	uint64_t digest;
	bool cpus[ANY_CPU], cpus_with_lines[ANY_CPU], named_cpus[ANY_CPU], states[256];
	bool is_ktr, has_flags, hides_work, has_pids;
	uint32_t pids[TID_LIMIT + 1];
};

/* What has too many values for a table goes to Python as a note, with its sort in the top bits. */
enum note { NOTE_SKIPPED, NOTE_ENTRY, NOTE_EXIT, NOTE_SPAN, NOTE_SHIFT = 60, NOTES_A_RECORD = 2 };

/* Moves the records that the later passes need to the front, and returns how many they are. */
size_t survey(struct tally *tally, struct record *records, size_t count, uint64_t *notes, size_t *noted);
