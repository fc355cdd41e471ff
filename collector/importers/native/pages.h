/* The sorter's records on disk, in about a third of their size. */
#pragma once

#include "record.h"

/* No record takes more, and reading one may look this far ahead. */
enum { MOST_PACKED_BYTES = sizeof(struct record) + 8 };

bool in_order(const struct record *records, size_t count);
/* `page` has MOST_PACKED_BYTES for each record and for one more. Returns how much of it is used. */
size_t pack(const struct record *records, size_t count, uint8_t *page);
/* False if the page is too short. */
bool unpack(const uint8_t *page, size_t size, struct record *records, size_t count);
