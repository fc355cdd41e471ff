/* What the core hands to Python: tables of columns, each with numpy's name for its type. */
#pragma once

#include "containers.h"

struct column {
	const char *table, *name, *type;
	void *data;
	size_t bytes;
	bool lent; /* it is the core's own, until the next slice */
};
struct output {
	VECTOR(struct column) columns;
	const char *table; /* that the next columns belong to */
};

void *output_column(struct output *out, const char *name, const char *type, size_t bytes);
void output_lend(struct output *out, const char *name, const char *type, void *data, size_t bytes);
void output_release(struct column *column);
void output_free(struct output *out);

#define TYPE_NAME(value)                                                                                     \
	_Generic((value),                                                                                    \
		bool: "?",                                                                                   \
		u8: "u1",                                                                                    \
		u16: "u2",                                                                                   \
		u32: "u4",                                                                                   \
		u64: "u8",                                                                                   \
		i16: "i2",                                                                                   \
		i32: "i4",                                                                                   \
		i64: "i8",                                                                                   \
		double: "f8")

/* One value for each `row` of a vector. */
#define COLUMN_OF(out, name, vector, value)                                                                  \
	do {                                                                                                 \
		typeof(&*(vector).at) row = (vector).at;                                                     \
		typeof(((void)0, value)) *to_ =                                                              \
			output_column(out, name, TYPE_NAME(value), (vector).count * sizeof(value));          \
		for (size_t left_ = (vector).count; left_--; row++)                                          \
			*to_++ = (value);                                                                    \
	} while (0)
#define COLUMN(out, vector, field) COLUMN_OF(out, #field, vector, row->field)
#define TEXT_COLUMN(out, vector, field)                                                                      \
	do {                                                                                                 \
		char(*to_)[16] = output_column(out, #field, "S16", (vector).count * 16);                     \
		EACH(row, vector)                                                                            \
			memcpy(to_++, row->field, 16);                                                       \
	} while (0)
#define SCALAR(out, name, value) (*(i64 *)output_column(out, name, "i8", sizeof(i64)) = (value))
