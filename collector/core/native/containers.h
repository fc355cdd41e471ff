/* Vectors, hash maps and keyed rows. All are valid when zeroed. */
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LENGTH(array) (sizeof(array) / sizeof(*(array)))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define CACHE_LINE 64

/* No allocation returns NULL: a failure jumps here, and the core that it was for is of no further use. */
extern _Thread_local jmp_buf *on_no_memory;
void *allocate(size_t bytes);
void *duplicate(const void *from, size_t bytes);
void *enlarged(void *at, size_t used, size_t *room, size_t wanted, size_t size);

#define VECTOR(type)                                                                                         \
	struct {                                                                                             \
		type *at;                                                                                    \
		size_t count, room;                                                                          \
	}
#define EACH(item, vector)                                                                                   \
	for (typeof(&*(vector).at) item = (vector).at; (size_t)(item - (vector).at) < (vector).count; item++)
#define RESERVE(vector, wanted)                                                                              \
	(RARELY((wanted) > (vector).room)                                                                    \
		 ? (void)((vector).at = enlarged((vector).at, (vector).count, &(vector).room, wanted,        \
						 sizeof(*(vector).at)))                                      \
		 : (void)0)
#define PUSH(vector) (RESERVE(vector, (vector).count + 1), &(vector).at[(vector).count++])
#define LAST(vector) (&(vector).at[(vector).count - 1])
#define BYTES(vector) ((vector).count * sizeof(*(vector).at))
/* To at least this many items. The new ones are zeroed. */
#define EXTEND(vector, wanted)                                                                               \
	do {                                                                                                 \
		size_t wanted_ = (wanted);                                                                   \
		if (wanted_ > (vector).count) {                                                              \
			RESERVE(vector, wanted_);                                                            \
			memset((vector).at + (vector).count, 0,                                              \
			       (wanted_ - (vector).count) * sizeof(*(vector).at));                           \
			(vector).count = wanted_;                                                            \
		}                                                                                            \
	} while (0)
#define KEEP_IF(item, vector, condition)                                                                     \
	do {                                                                                                 \
		size_t kept_ = 0;                                                                            \
		EACH(item, vector)                                                                           \
			if (condition)                                                                       \
				(vector).at[kept_++] = *item;                                                \
		(vector).count = kept_;                                                                      \
	} while (0)
#define SORT(vector, compare)                                                                                \
	((vector).count ? qsort((vector).at, (vector).count, sizeof(*(vector).at), compare) : (void)0)

/* From a key to a number above 0. A missing key gives 0. */
struct map_entry {
	u64 key;
	u32 value;
};
struct map {
	VECTOR(struct map_entry) entries; /* a power of two of them */
	size_t used;
};

static inline size_t map_home(const struct map *map, u64 key)
{
	key *= 0x9E3779B97F4A7C15ull;
	return (key >> 32) * map->entries.count >> 32;
}

static inline struct map_entry *map_place(const struct map *map, u64 key)
{
	size_t at = map_home(map, key);

	while (map->entries.at[at].value && map->entries.at[at].key != key)
		at = (at + 1) & (map->entries.count - 1);
	return &map->entries.at[at];
}

static inline u32 map_get(const struct map *map, u64 key)
{
	return map->used ? map_place(map, key)->value : 0;
}

void map_set(struct map *map, u64 key, u32 value);
void map_remove(struct map *map, u64 key);
void map_clear(struct map *map);
void map_free(struct map *map); /* and leaves it empty */

/* Rows found by their first member, a `u64 key`. A new row is otherwise zeroed. */
#define TABLE(type)                                                                                          \
	struct {                                                                                             \
		VECTOR(type) rows;                                                                           \
		struct map index;                                                                            \
	}
#define ROW(table, wanted)                                                                                   \
	({                                                                                                   \
		u64 key_ = (wanted);                                                                         \
		u32 number_ = map_get(&(table).index, key_);                                                 \
		if (!number_) {                                                                              \
			EXTEND((table).rows, (table).rows.count + 1);                                        \
			LAST((table).rows)->key = key_;                                                      \
			map_set(&(table).index, key_, number_ = (table).rows.count);                         \
		}                                                                                            \
		&(table).rows.at[number_ - 1];                                                               \
	})
#define CLEAR(table) ((table).rows.count = 0, map_clear(&(table).index))
#define FREE_TABLE(table) (free((table).rows.at), free((table).index.entries.at))

int by_key(const void *a, const void *b);

/* The first index from `low` whose value is above `bound`, or `count`. It costs the log of the distance. */
static inline size_t first_above(const i64 *first, size_t stride, size_t low, size_t count, i64 bound)
{
#define VALUE(index) (*(const i64 *)((const char *)first + (index) * stride))
	size_t high = low;

	for (size_t step = 1; high < count && VALUE(high) <= bound; step *= 2) {
		low = high + 1;
		high += step;
	}
	for (high = MIN(high, count); low < high;) {
		size_t middle = (low + high) / 2;
		if (VALUE(middle) <= bound)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
#undef VALUE
}
#define FIRST_ABOVE(vector, field, low, bound)                                                               \
	((vector).count ? first_above(&(vector).at->field, sizeof(*(vector).at), low, (vector).count, bound) \
			: 0)
