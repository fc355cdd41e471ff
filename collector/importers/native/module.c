/* The importers' loops over lines and records, as Python sees them. Python owns all their memory. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "lines.h"
#include "lookahead.h"
#include "pages.h"
#include "survey.h"
#include "translator.h"

static void release(Py_buffer *buffer)
{
	if (buffer->obj)
		PyBuffer_Release(buffer);
}

#define BUFFER(name) __attribute__((cleanup(release))) Py_buffer name = { 0 }
#define COUNT(buffer, type) ((size_t)(buffer).len / sizeof(type))
#define ARRAY_OF(buffer, type) (!(buffer).len || (uintptr_t)(buffer).buf % _Alignof(type) == 0)
#define HOLDS(buffer, type, count) (ARRAY_OF(buffer, type) && COUNT(buffer, type) >= (size_t)(count))
#define IS(buffer, type) ((buffer).len == sizeof(type) && HOLDS(buffer, type, 1))
#define WITHOUT_GIL(statement)                                                                               \
	do {                                                                                                 \
		PyThreadState *saved = PyEval_SaveThread();                                                  \
		statement;                                                                                   \
		PyEval_RestoreThread(saved);                                                                 \
	} while (0)

static PyObject *misfit(void)
{
	PyErr_SetString(PyExc_ValueError, "an argument has the wrong size");
	return NULL;
}

static struct text text_of(const Py_buffer *buffer)
{
	return (struct text){ buffer->buf, (const char *)buffer->buf + buffer->len };
}

struct vocabulary {
	struct words words;
	PyObject *functions;
	PyThreadState *saved;
};

static bool ask(struct words *words, enum topic topic, struct text text, int64_t *answer)
{
	struct vocabulary *vocabulary = (struct vocabulary *)words;

	PyEval_RestoreThread(vocabulary->saved);

	PyObject *function = PyTuple_GetItem(vocabulary->functions, topic);
	PyObject *result =
		function ? PyObject_CallFunction(function, "y#", text.at, (Py_ssize_t)length(text)) : NULL;

	if (result)
		*answer = PyLong_AsLongLong(result);
	Py_XDECREF(result);

	bool answered = !PyErr_Occurred();

	vocabulary->saved = PyEval_SaveThread();
	return answered;
}

static PyObject *py_count_lines(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(chunk);

	return PyArg_ParseTuple(args, "y*", &chunk) ? PyLong_FromSize_t(count_lines(text_of(&chunk))) : NULL;
}

static PyObject *py_has_front(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(line);
	int dialect, ticking;
	struct front front;

	if (!PyArg_ParseTuple(args, "y*ip", &line, &dialect, &ticking))
		return NULL;
	return PyBool_FromLong(read_front(text_of(&line), dialect, ticking ? TICKS : TIME, &front));
}

static PyObject *py_read_lines(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(chunk);
	BUFFER(cache);
	BUFFER(records);
	BUFFER(lines);
	struct vocabulary vocabulary = { .words.ask = ask };
	long long first;
	int dialect;

	if (!PyArg_ParseTuple(args, "y*LiO!w*w*w*", &chunk, &first, &dialect, &PyTuple_Type,
			      &vocabulary.functions, &cache, &records, &lines))
		return NULL;

	size_t count = COUNT(records, struct record);

	if (chunk.len > INT32_MAX || !IS(cache, struct word_cache) || !ARRAY_OF(records, struct record) ||
	    !HOLDS(lines, struct line, count))
		return misfit();
	vocabulary.words.cache = cache.buf;
	vocabulary.saved = PyEval_SaveThread();

	bool whole =
		read_lines(text_of(&chunk), dialect, &vocabulary.words, first, count, records.buf, lines.buf);

	PyEval_RestoreThread(vocabulary.saved);
	return vocabulary.words.failed ? NULL : whole ? Py_NewRef(Py_None) : misfit();
}

static PyObject *py_survey(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(tally);
	BUFFER(records);
	BUFFER(notes);

	if (!PyArg_ParseTuple(args, "w*w*w*", &tally, &records, &notes))
		return NULL;

	size_t count = COUNT(records, struct record), kept, noted;

	if (!IS(tally, struct tally) || !ARRAY_OF(records, struct record) ||
	    !HOLDS(notes, uint64_t, NOTES_A_RECORD * count))
		return misfit();
	WITHOUT_GIL(kept = survey(tally.buf, records.buf, count, notes.buf, &noted));
	return Py_BuildValue("nn", (Py_ssize_t)kept, (Py_ssize_t)noted);
}

static PyObject *py_in_order(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(records);
	bool sorted;

	if (!PyArg_ParseTuple(args, "y*", &records))
		return NULL;
	if (!ARRAY_OF(records, struct record))
		return misfit();
	WITHOUT_GIL(sorted = in_order(records.buf, COUNT(records, struct record)));
	return PyBool_FromLong(sorted);
}

static PyObject *py_pack(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(records);

	if (!PyArg_ParseTuple(args, "y*", &records))
		return NULL;
	if (!ARRAY_OF(records, struct record))
		return misfit();

	size_t count = COUNT(records, struct record), size;
	uint8_t *page = PyMem_Malloc((count + 1) * MOST_PACKED_BYTES);

	if (!page)
		return PyErr_NoMemory();
	WITHOUT_GIL(size = pack(records.buf, count, page));

	PyObject *packed = PyBytes_FromStringAndSize((char *)page, size);

	PyMem_Free(page);
	return packed;
}

static PyObject *py_unpack(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(page);
	BUFFER(records);
	bool whole;

	if (!PyArg_ParseTuple(args, "y*w*", &page, &records))
		return NULL;
	if (!ARRAY_OF(records, struct record))
		return misfit();
	WITHOUT_GIL(whole = unpack(page.buf, page.len, records.buf, COUNT(records, struct record)));
	return whole ? Py_NewRef(Py_None) : misfit();
}

static PyObject *py_look_ahead(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(traits);
	BUFFER(evidence);
	BUFFER(run);
	BUFFER(marks);
	BUFFER(records);
	unsigned long long first = 0;

	if (!PyArg_ParseTuple(args, "y*w*w*w*|y*K", &traits, &evidence, &run, &marks, &records, &first))
		return NULL;
	if (!IS(traits, struct traits) || !IS(evidence, struct evidence) || !IS(run, struct run) ||
	    !ARRAY_OF(marks, uint16_t) || !ARRAY_OF(records, struct record))
		return misfit();

	struct lookahead ahead = { traits.buf, evidence.buf, run.buf, marks.buf, COUNT(marks, uint16_t) };

	if (records.obj)
		WITHOUT_GIL(look_ahead(&ahead, records.buf, COUNT(records, struct record), first));
	else
		WITHOUT_GIL(end_run(&ahead));
	Py_RETURN_NONE;
}

static PyObject *py_translate(PyObject *Py_UNUSED(module), PyObject *args)
{
	BUFFER(traits);
	BUFFER(memory);
	BUFFER(records);
	BUFFER(marks);
	BUFFER(events);
	BUFFER(rows);
	unsigned block, row;

	if (!PyArg_ParseTuple(args, "y*w*Iy*y*Iw*w*", &traits, &memory, &block, &records, &marks, &row,
			      &events, &rows))
		return NULL;

	size_t count = COUNT(records, struct record), room = COUNT(events, struct event);

	if (!IS(traits, struct traits) || !IS(memory, struct memory) || !ARRAY_OF(records, struct record) ||
	    !HOLDS(marks, uint16_t, count) || !HOLDS(events, struct event, MOST_EVENTS) ||
	    !HOLDS(rows, uint32_t, room))
		return misfit();

	struct translator translator = {
		traits.buf,	      memory.buf,	block,	      .row = row,
		.events = events.buf, .rows = rows.buf, .room = room,
	};

	WITHOUT_GIL(translate(&translator, records.buf, marks.buf, count));
	return Py_BuildValue("In", translator.row, (Py_ssize_t)translator.count);
}

static PyMethodDef methods[] = {
	{ "count_lines", py_count_lines, METH_VARARGS, NULL },
	{ "has_front", py_has_front, METH_VARARGS, NULL },
	{ "read_lines", py_read_lines, METH_VARARGS, NULL },
	{ "survey", py_survey, METH_VARARGS, NULL },
	{ "in_order", py_in_order, METH_VARARGS, NULL },
	{ "pack", py_pack, METH_VARARGS, NULL },
	{ "unpack", py_unpack, METH_VARARGS, NULL },
	{ "look_ahead", py_look_ahead, METH_VARARGS, NULL },
	{ "translate", py_translate, METH_VARARGS, NULL },
	{ 0 },
};

PyMODINIT_FUNC PyInit__native(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods };
	PyObject *module = PyModule_Create(&definition);

	if (module && (PyModule_AddIntConstant(module, "WORD_CACHE_BYTES", sizeof(struct word_cache)) ||
		       PyModule_AddIntConstant(module, "RUN_BYTES", sizeof(struct run)) ||
		       PyModule_AddIntConstant(module, "MEMORY_BYTES", sizeof(struct memory)) ||
		       PyModule_AddIntMacro(module, MOST_EVENTS)))
		Py_CLEAR(module);
	return module;
}
