/* Calls from Python. Each releases the GIL and takes its core's lock. */
#pragma once

#include <Python.h>
#include <pthread.h>

#include "core.h"

typedef struct {
	PyObject base;
	struct core core;
	pthread_mutex_t lock;
	bool broken; /* memory ran out halfway through something */
} Core;

/* What a call is given and gives back. */
struct call {
	struct core *core;
	struct output out;
	long long number, result;
	const char *refusal; /* for a ValueError */
	void *data;
	size_t bytes;
	struct cut cut;
	int detailed, taped;
	bool keeps_compact; /* it can read a snapshot as that is */
};
typedef void action(struct call *);

/* Each returns false or NULL once it has raised an exception. */
bool run(Core *self, action *act, struct call *call);
PyObject *run_for_columns(Core *self, action *act, struct call *call);
PyObject *run_for_number(Core *self, action *act, struct call *call);

extern PyType_Spec core_type;
