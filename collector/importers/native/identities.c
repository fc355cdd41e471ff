/* Most lines of a trace name their threads. The accounting hears of a name only when it is news. */
#include "translator.h"

/* translator.py puts the text in place of the code. */
struct renames {
	struct {
		uint32_t tid, name;
	} list[3];
	int count;
};

static bool is_thread(uint32_t tid)
{
	return tid && tid != UNKNOWN_TID;
}

static void add_rename(struct renames *renames, uint32_t tid, uint32_t name)
{
	renames->list[renames->count].tid = tid;
	renames->list[renames->count].name = name;
	renames->count += name != 0;
}

/* The first of the kinds that report a birth, in the order in which they do. */
static bool is_birth(const struct traits *traits, enum kind kind)
{
	return kind == (has_kind(traits, NEW_TASK) ? NEW_TASK : has_kind(traits, FORK) ? FORK : WAKEUP_NEW);
}

static inline void mention(struct translator *translator, struct renames *renames, uint32_t tid,
			   uint32_t name, bool born, bool ends)
{
	if (!is_thread(tid))
		return;

	struct known *known = &translator->memory->threads[tid % TID_LIMIT];
	bool news = (born || !known->name) && !swaps_tids(&translator->record->body);

	if (news)
		EMIT(translator, EVENT_IDENTITY, .tid = tid, .flags = born ? FLAG_NEW : 0);
	if (news || known->name != name)
		add_rename(renames, tid, name);
	known->name = ends ? 0 : name;
}

void introduce(struct translator *translator, bool acting)
{
	const struct head *head = &translator->record->head;
	const struct body *body = &translator->record->body;
	bool swaps = swaps_tids(body);
	struct renames renames = { .count = 0 };

	/* The name in a line's head may be from a later time, so it serves only until there is another. */
	if (acting && head->current > 0 && !swaps) {
		struct known *known = &translator->memory->threads[head->current % TID_LIMIT];

		if (!known->name && known->block != translator->block) {
			known->block = translator->block;
			EMIT(translator, EVENT_IDENTITY, .tid = head->current);
			add_rename(&renames, head->current, head->current_name);
		}
	}
	if (body->name || swaps)
		mention(translator, &renames, body->tid, body->name, is_birth(translator->traits, body->kind),
			swaps || (body->kind == SWITCH && body->flags == STATE_X));
	if (body->kind == SWITCH || body->kind == SEEN || swaps)
		mention(translator, &renames, body->other, body->other_name, false, swaps);
	for (int i = 0; i < renames.count; i++)
		EMIT(translator, EVENT_NAME, .tid = renames.list[i].tid, .other = renames.list[i].name);
}
