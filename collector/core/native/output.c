#include "output.h"

void *output_column(struct output *out, const char *name, const char *type, size_t bytes)
{
	struct column *column = PUSH(out->columns);

	*column = (struct column){ out->table, name, type, NULL, bytes };
	return column->data = allocate(bytes);
}

void output_free(struct output *out)
{
	EACH(column, out->columns)
		free(column->data);
	free(out->columns.at);
	*out = (struct output){ 0 };
}
