#include "containers.h"

_Thread_local jmp_buf *on_no_memory;

void *allocate(size_t bytes)
{
	void *at = NULL;

	/* Records of a cache line's size should not straddle two. Small blocks are not worth the padding. */
	if (bytes < 4096)
		at = malloc(MAX(bytes, 1));
	else if (posix_memalign(&at, CACHE_LINE, bytes))
		at = NULL;
	if (!at)
		longjmp(*on_no_memory, 1);
	return at;
}

void *duplicate(const void *from, size_t bytes)
{
	return bytes ? memcpy(allocate(bytes), from, bytes) : NULL;
}

void *enlarged(void *at, size_t used, size_t *room, size_t wanted, size_t size)
{
	size_t larger = MAX(MAX(wanted, 2 * *room), 8);
	void *moved = allocate(larger * size);

	if (used)
		memcpy(moved, at, used * size);
	free(at);
	*room = larger;
	return moved;
}

static void map_enlarge(struct map *map)
{
	struct map larger = { .used = map->used };

	EXTEND(larger.entries, MAX(2 * map->entries.count, 32));
	EACH(entry, map->entries)
		if (entry->value)
			*map_place(&larger, entry->key) = *entry;
	free(map->entries.at);
	*map = larger;
}

void map_set(struct map *map, u64 key, u32 value)
{
	if (2 * map->used >= map->entries.count)
		map_enlarge(map);
	struct map_entry *entry = map_place(map, key);
	map->used += !entry->value;
	*entry = (struct map_entry){ key, value };
}

void map_remove(struct map *map, u64 key)
{
	if (!map_get(map, key))
		return;
	struct map_entry *entries = map->entries.at;
	size_t mask = map->entries.count - 1, hole = map_place(map, key) - entries;
	/* Later entries move back, so that no search stops early at the hole. */
	for (size_t at = (hole + 1) & mask; entries[at].value; at = (at + 1) & mask) {
		if (((at - map_home(map, entries[at].key)) & mask) >= ((at - hole) & mask)) {
			entries[hole] = entries[at];
			hole = at;
		}
	}
	entries[hole].value = 0;
	map->used--;
}

void map_clear(struct map *map)
{
	if (map->used)
		memset(map->entries.at, 0, BYTES(map->entries));
	map->used = 0;
}

void map_free(struct map *map)
{
	free(map->entries.at);
	*map = (struct map){ 0 };
}

int by_key(const void *a, const void *b)
{
	u64 first = *(const u64 *)a, second = *(const u64 *)b;

	return (first > second) - (first < second);
}
