/* Numbers each pair of a comm and a cgroup. Name 0 is blank. */
#include "core.h"

#define NAME_KEY_BYTES offsetof(struct name, serial)
#define FEWEST_NAMES_PRUNED 512

static u64 hash_of(const struct name *name)
{
	u64 hash = 0;
	u32 word;

	for (size_t at = 0; at < NAME_KEY_BYTES; at += sizeof(word)) {
		memcpy(&word, (const char *)name + at, sizeof(word));
		hash = (hash ^ word) * 0x9E3779B97F4A7C15ull;
		hash ^= hash >> 29;
	}
	return hash;
}

/* A name that has no serial gets one. */
static u32 index_of_name(struct state *state, const struct name *name)
{
	u64 hash = hash_of(name);

	for (u32 number; (number = map_get(&state->name_index, hash)); hash++)
		if (!memcmp(&state->names.at[number - 1], name, NAME_KEY_BYTES))
			return number - 1;
	*PUSH(state->names) = *name;
	LAST(state->names)->serial = name->serial ?: ++state->last_serial;
	map_set(&state->name_index, hash, state->names.count);
	return state->names.count - 1;
}

void names_init(struct state *state)
{
	index_of_name(state, &(struct name){ 0 });
}

void names_set(struct state *state, struct thread *thread, struct name name)
{
	name.serial = 0;
	if (memcmp(&state->names.at[thread->name], &name, NAME_KEY_BYTES))
		thread->name = index_of_name(state, &name);
	/* Any process can call itself ksoftirqd. */
	thread->ksoftirqd = !thread->user && !memcmp(name.comm, "ksoftirqd/", 10);
}

/* Drops the names that no thread has, once they are most of them. */
void names_prune(struct state *state)
{
	if (state->names.count <=
	    MAX(2 * (state->threads.count - state->free_slots.count), FEWEST_NAMES_PRUNED))
		return;
	struct name *old = duplicate(state->names.at, BYTES(state->names));

	state->names.count = 0;
	map_free(&state->name_index);
	EACH(thread, state->threads)
		thread->name = index_of_name(state, &old[thread->name]);
	free(old);
}

void names_export(const struct state *state, struct output *out)
{
	out->table = "names";
	TEXT_COLUMN(out, state->names, comm);
	COLUMN(out, state->names, named);
	COLUMN(out, state->names, cpu_cgroup);
	COLUMN(out, state->names, identified);
	COLUMN(out, state->names, family);
	COLUMN(out, state->names, serial);
}
