/* The class Core, which _native.pyi describes. */
#include "calls.h"
#include "work.h"

/* A method that takes an optional number, and whose body sets `call->result` or fills `call->out`. */
#define METHOD(name, finish)                                                                                 \
	static action name##_action;                                                                         \
	static PyObject *name(PyObject *self, PyObject *arguments)                                           \
	{                                                                                                    \
		struct call call = { 0 };                                                                    \
		return PyArg_ParseTuple(arguments, "|L", &call.number)                                       \
			       ? finish((Core *)self, name##_action, &call)                                  \
			       : NULL;                                                                       \
	}                                                                                                    \
	static void name##_action(struct call *call)

static bool is_cpu(struct call *call)
{
	if (call->number < 0 || call->number >= MOST_CPUS)
		call->refusal = "there is no such CPU";
	return !call->refusal;
}

METHOD(start_at, run_for_number)
{
	if (call->number < 0 || call->core->state.position || call->core->queue.events.count)
		call->refusal = "a core starts once, before it is fed, and not before time 0";
	else
		call->core->state.position = call->number;
}

METHOD(pending, run_for_number)
{
	call->result = call->core->queue.events.count - call->core->queue.first;
}

METHOD(cpus, run_for_number)
{
	call->result = MAX(call->core->queue.cpus, call->core->state.cpus.count);
}

static void measure_action(struct call *call)
{
	call->result = core_state_bytes(call->core);
}

static PyObject *state_bytes(PyObject *self, PyObject *Py_UNUSED(nothing))
{
	return run_for_number((Core *)self, measure_action, &(struct call){ .keeps_compact = true });
}

METHOD(full_at, run_for_number)
{
	call->result = queue_full_at(&call->core->queue, call->number);
}

METHOD(begin_gap, run_for_number)
{
	if (is_cpu(call))
		core_begin_gap(call->core, call->number);
}

METHOD(end_gap, run_for_number)
{
	if (is_cpu(call))
		core_end_gap(call->core, call->number);
}

METHOD(reap, run_for_number)
{
	core_reap(call->core, call->number);
}

METHOD(end_warm_up, run_for_number)
{
	core_end_warm_up(call->core);
}

METHOD(skip_window, run_for_number)
{
	core_close_window(call->core, 0, NULL);
}

METHOD(close_window, run_for_columns)
{
	core_close_window(call->core, call->number, &call->out);
}

METHOD(follow_stacks, run_for_number)
{
	call->core->state.follows_stacks = true;
}

METHOD(keep_history, run_for_number)
{
	history_begin(&call->core->sums.history);
}

METHOD(follow_workers, run_for_number)
{
	call->core->sums.workers.is_on = true;
}

METHOD(follow_pools_of, run_for_number)
{
	if (call->number > 0)
		map_set(&call->core->sums.workers.processes, call->number, 1);
	else if (map_get(&call->core->sums.workers.processes, -(u64)call->number))
		map_remove(&call->core->sums.workers.processes, -(u64)call->number);
}

METHOD(bare_blocks, run_for_columns)
{
	stacks_list_bare_blocks(call->core, &call->out);
}

METHOD(pending_work, run_for_columns)
{
	work_list_pending(call->core, call->number, &call->out);
}

METHOD(take_work_stall, run_for_columns)
{
	if (call->core->work_stall.ns)
		stalls_export(&call->core->work_stall, 1, &call->out);
	call->core->work_stall.ns = 0;
}

METHOD(unsure_threads, run_for_columns)
{
	threads_list_unsure(call->core, &call->out);
}

/* These three only set fields that nothing else writes, before any thread is started. */
static PyObject *follow_work(PyObject *self, PyObject *arguments)
{
	struct state *state = &((Core *)self)->core.state;
	int sees_activations, gets_answers;

	if (!PyArg_ParseTuple(arguments, "pp", &sees_activations, &gets_answers))
		return NULL;
	state->follows_work = true;
	state->sees_activations = sees_activations;
	state->gets_answers = gets_answers;
	Py_RETURN_NONE;
}

static PyObject *watch(PyObject *self, PyObject *arguments)
{
	long long wait_ns, blocked_ns, work_ns;

	if (!PyArg_ParseTuple(arguments, "LLL", &wait_ns, &blocked_ns, &work_ns))
		return NULL;
	memcpy(((Core *)self)->core.thresholds,
	       (i64[]){ MAX(wait_ns, 0), MAX(blocked_ns, 0), MAX(work_ns, 0) }, sizeof(i64[WATCHED]));
	Py_RETURN_NONE;
}

static PyObject *limit(PyObject *self, PyObject *arguments, PyObject *keywords)
{
	static char *names[] = { "exact_pairs",
				 "named_in_crowd",
				 "top_threads",
				 "top_groups",
				 "top_interrupts",
				 "spare_thieves",
				 "thieves_each",
				 "followed_items",
				 "cpus",
				 "stays",
				 NULL };
	struct limits *to = &((Core *)self)->core.limits;

	if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$nnnnnnnnnn", names, &to->exact_pairs,
					 &to->named_in_crowd, &to->top_threads, &to->top_groups,
					 &to->top_interrupts, &to->spare_thieves, &to->thieves_each,
					 &to->followed_items, &to->cpus, &to->stays))
		return NULL;
	Py_RETURN_NONE;
}

static void feed_action(struct call *call)
{
	struct queue *queue = &call->core->queue;

	if (call->bytes % sizeof(struct event) || (uintptr_t)call->data % _Alignof(struct event)) {
		call->refusal = "these are not whole, aligned events";
		return;
	}
	queue_feed(call->core, call->data, call->bytes / sizeof(struct event));
	if (!queue->checks.count)
		return;
	call->out.table = "checks";
	COLUMN(&call->out, queue->checks, start);
	COLUMN(&call->out, queue->checks, end);
}

static void replay_action(struct call *call)
{
	if (!core_replay(call->core, call->data, call->bytes, call->detailed, &call->out))
		call->refusal = "the tape is damaged";
}

static PyObject *run_on_bytes(PyObject *self, PyObject *arguments, action *act)
{
	struct call call = { 0 };
	Py_buffer buffer;

	if (!PyArg_ParseTuple(arguments, "y*|p", &buffer, &call.detailed))
		return NULL;
	call.data = buffer.len ? buffer.buf : NULL;
	call.bytes = buffer.len;
	PyObject *columns = run_for_columns((Core *)self, act, &call);
	PyBuffer_Release(&buffer);
	return columns;
}

static PyObject *feed(PyObject *self, PyObject *arguments)
{
	return run_on_bytes(self, arguments, feed_action);
}

static PyObject *replay(PyObject *self, PyObject *arguments)
{
	return run_on_bytes(self, arguments, replay_action);
}

static void account_action(struct call *call)
{
	if (call->cut.end <= call->core->state.position ||
	    call->cut.window_start > call->core->state.position)
		call->refusal = "a slice must lie in its window, after the last one";
	else
		core_account(call->core, &call->cut, call->detailed, call->taped, &call->out);
}

static PyObject *account(PyObject *self, PyObject *arguments)
{
	struct call call = { 0 };
	long long end, window_start, look_until, check_start = NEVER, check_end = NEVER;
	int warming_up, closes_window, wakes_sleepers, checked;
	Py_ssize_t look_ahead;

	if (!PyArg_ParseTuple(arguments, "(LLpppLnp)pp|LL", &end, &window_start, &warming_up, &closes_window,
			      &wakes_sleepers, &look_until, &look_ahead, &checked, &call.detailed,
			      &call.taped, &check_start, &check_end))
		return NULL;
	call.cut = (struct cut){ end,	     window_start, warming_up, closes_window, wakes_sleepers,
				 look_until, look_ahead,   checked,    check_start,   check_end };
	return run_for_columns((Core *)self, account_action, &call);
}

static Core *blank(PyTypeObject *type)
{
	Core *self = (Core *)PyType_GenericAlloc(type, 0);

	if (self)
		pthread_mutex_init(&self->lock, NULL);
	return self;
}

static void copy_action(struct call *call)
{
	core_copy_state(call->data, call->core);
}

static PyObject *snapshot(PyObject *self, PyObject *Py_UNUSED(nothing))
{
	Core *copy = blank(Py_TYPE(self));

	if (!copy)
		return NULL;
	struct call call = { .data = &copy->core, .keeps_compact = true };
	if (run((Core *)self, copy_action, &call))
		return (PyObject *)copy;
	Py_DECREF(copy);
	return NULL;
}

static void init_action(struct call *call)
{
	core_init(call->core);
}

static PyObject *create(PyTypeObject *type, PyObject *Py_UNUSED(arguments), PyObject *Py_UNUSED(keywords))
{
	Core *self = blank(type);

	if (self && !run(self, init_action, &(struct call){ 0 }))
		Py_CLEAR(self);
	return (PyObject *)self;
}

static void destroy(PyObject *object)
{
	PyTypeObject *type = Py_TYPE(object);

	core_free(&((Core *)object)->core);
	pthread_mutex_destroy(&((Core *)object)->lock);
	PyObject_Free(object);
	Py_DECREF(type);
}

#define ENTRY(name) { #name, name, METH_VARARGS, NULL }

static PyMethodDef methods[] = {
	ENTRY(start_at),
	ENTRY(pending),
	ENTRY(cpus),
	ENTRY(full_at),
	ENTRY(state_bytes),
	ENTRY(begin_gap),
	ENTRY(end_gap),
	ENTRY(reap),
	ENTRY(end_warm_up),
	ENTRY(skip_window),
	ENTRY(close_window),
	ENTRY(follow_stacks),
	ENTRY(keep_history),
	ENTRY(follow_workers),
	ENTRY(follow_pools_of),
	ENTRY(bare_blocks),
	ENTRY(pending_work),
	ENTRY(take_work_stall),
	ENTRY(unsure_threads),
	ENTRY(follow_work),
	ENTRY(watch),
	ENTRY(feed),
	ENTRY(replay),
	ENTRY(account),
	ENTRY(snapshot),
	{ "limit", (PyCFunction)(void (*)(void))limit, METH_VARARGS | METH_KEYWORDS, NULL },
	{ 0 },
};
static PyType_Slot slots[] = {
	{ Py_tp_new, create }, { Py_tp_dealloc, destroy }, { Py_tp_methods, methods }, { 0 }
};
PyType_Spec core_type = { "stallscope.collector.core._native.Core", sizeof(Core), 0, Py_TPFLAGS_DEFAULT,
			  slots };
