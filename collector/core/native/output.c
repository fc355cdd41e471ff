#include "output.h"

void *output_column(struct output *out, const char *name, const char *type, size_t bytes)
{
	struct column *column = PUSH(out->columns);

	*column = (struct column){ out->table, name, type, NULL, bytes, false };
	return column->data = allocate(bytes);
}

void output_lend(struct output *out, const char *name, const char *type, void *data, size_t bytes)
{
	*PUSH(out->columns) = (struct column){ out->table, name, type, data, bytes, true };
}

void output_release(struct column *column)
{
	if (!column->lent)
		free(column->data);
	column->data = NULL;
}

void output_free(struct output *out)
{
	EACH(column, out->columns)
		output_release(column);
	free(out->columns.at);
	*out = (struct output){ 0 };
}
