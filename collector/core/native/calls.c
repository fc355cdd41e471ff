#include "calls.h"

static bool attempt(action *act, struct call *call)
{
	jmp_buf no_memory;

	on_no_memory = &no_memory;
	if (setjmp(no_memory))
		return false;
	if (!call->keeps_compact)
		core_expand(call->core);
	act(call);
	return true;
}

bool run(Core *self, action *act, struct call *call)
{
	PyThreadState *python = PyEval_SaveThread();

	call->core = &self->core;
	pthread_mutex_lock(&self->lock);
	bool broken = self->broken = self->broken || !attempt(act, call);
	pthread_mutex_unlock(&self->lock);
	PyEval_RestoreThread(python);
	if (broken)
		PyErr_NoMemory();
	else if (call->refusal)
		PyErr_SetString(PyExc_ValueError, call->refusal);
	else
		return true;
	output_free(&call->out);
	return false;
}

PyObject *run_for_columns(Core *self, action *act, struct call *call)
{
	PyObject *list = run(self, act, call) ? PyList_New(0) : NULL;

	EACH(column, call->out.columns) {
		if (!list)
			break;
		PyObject *entry = Py_BuildValue("sssN", column->table, column->name, column->type,
						PyBytes_FromStringAndSize(column->data, column->bytes));
		if (!entry || PyList_Append(list, entry))
			Py_CLEAR(list);
		Py_XDECREF(entry);
		output_release(column);
	}
	output_free(&call->out);
	return list;
}

PyObject *run_for_number(Core *self, action *act, struct call *call)
{
	return run(self, act, call) ? PyLong_FromLongLong(call->result) : NULL;
}
