#include "survey.h"

#include <string.h>

static const int64_t TEN_MINUTES_NS = 600000000000;
enum { SEVERAL_PIDS = TID_LIMIT };

static uint64_t digest(const struct record *record, bool is_ktr)
{
	uint64_t words[sizeof(*record) / 8], mixed = 0;

	memcpy(words, record, sizeof(words));
	/* Stores know a trace by its digest, which never covered where a migration came from. */
	if (record->body.kind == MIGRATE && !is_ktr)
		words[offsetof(struct record, body.ref) / 8] = 0;
#pragma GCC unroll 9
	for (size_t i = 0; i < sizeof(words) / 8; i++)
		if (i != offsetof(struct record, order) / 8) { /* blank lines would change that */
			mixed = (mixed ^ words[i]) * 0x9E3779B97F4A7C15;
			mixed ^= mixed >> 29;
		}
	return mixed;
}

static void add(struct tally *tally, const struct head *head, const struct body *body)
{
	tally->kinds[body->kind]++;
	tally->cpus[head->cpu] = true;
	tally->has_flags |= head->context != IN_UNKNOWN;
	tally->hides_work |= is_work(body) && !body->wide;
	if (body->kind == SWITCH) {
		tally->states[body->flags] = true;
		tally->disagreeing += head->current >= 0 && (uint32_t)head->current != body->tid;
	} else if (body->kind >= WAKING && body->kind <= MIGRATE) {
		tally->named_cpus[body->arg] = true;
		if (body->kind == MIGRATE)
			tally->named_cpus[(uint16_t)body->ref] = true;
	} else if (body->kind == LOST) {
		__builtin_add_overflow(tally->lost, body->ref, &tally->lost);
	}
	if (head->pid && head->current > 0) {
		uint32_t *pid = &tally->pids[head->current % TID_LIMIT];

		*pid = !*pid || *pid == head->pid ? head->pid : SEVERAL_PIDS;
		tally->has_pids = true;
	}
}

static uint64_t note(enum note sort, uint64_t value)
{
	return (uint64_t)sort << NOTE_SHIFT | value;
}

size_t survey(struct tally *tally, struct record *records, size_t count, uint64_t *notes, size_t *noted)
{
	size_t kept = 0;
	uint64_t *next = notes;
	int64_t span = -1;

	for (const struct record *record = records; record < records + count; record++) {
		const struct body *body = &record->body;

		tally->cpus_with_lines[record->head.cpu] = true;
		if (body->kind == SKIPPED) {
			*next++ = note(NOTE_SKIPPED, body->name);
			continue;
		}
		add(tally, &record->head, body);
		if (body->kind == IRQ_ENTER || body->kind == IRQ_EXIT)
			*next++ = note(body->kind == IRQ_ENTER ? NOTE_ENTRY : NOTE_EXIT,
				       body->ref << 32 | body->other_name);
		if (body->kind != LOST) {
			tally->first = record->time < tally->first ? record->time : tally->first;
			tally->last = record->time > tally->last ? record->time : tally->last;
			if (record->time / TEN_MINUTES_NS != span)
				*next++ = note(NOTE_SPAN, span = record->time / TEN_MINUTES_NS);
		}
		tally->digest += digest(record, tally->is_ktr);
		if (record != &records[kept])
			records[kept] = *record;
		kept++;
	}
	*noted = next - notes;
	return kept;
}
