/* The module, and its one function. */
#include "calls.h"
#include "rings.h"

static bool fits(const Py_buffer *records, const Py_buffer *heads, const Py_buffer *cursors,
		 const Py_buffer *to, size_t count)
{
	if (heads->ndim != 1 || heads->itemsize != sizeof(i64) || !count)
		return false;
	size_t cpus = heads->shape[0], size = records->len / sizeof(struct event) / count;
	return count <= cpus && cpus <= MOST_CPUS && size >= 2 * FEWEST_TAKEN && !(size & (size - 1)) &&
	       (size_t)cursors->len == cpus * sizeof(struct cursor) &&
	       to->len / sizeof(struct event) > FEWEST_TAKEN * count;
}

static PyObject *drain(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	Py_buffer records, heads = { 0 }, cursors, to;
	PyObject *heads_object, *result = NULL;
	Py_ssize_t count;
	long long now;

	if (!PyArg_ParseTuple(arguments, "y*nOw*w*L", &records, &count, &heads_object, &cursors, &to, &now))
		return NULL;
	if (!PyObject_GetBuffer(heads_object, &heads, PyBUF_STRIDES) &&
	    fits(&records, &heads, &cursors, &to, count)) {
		struct rings rings = { records.buf,
				       count,
				       records.len / sizeof(struct event) / count,
				       heads.buf,
				       heads.strides[0],
				       heads.shape[0],
				       cursors.buf };
		PyThreadState *python = PyEval_SaveThread();
		struct drained drained = rings_drain(&rings, now, to.buf, to.len / sizeof(struct event));
		PyEval_RestoreThread(python);
		result = Py_BuildValue("nLNN", (Py_ssize_t)drained.events, (long long)drained.watermark,
				       PyBool_FromLong(drained.more), PyBool_FromLong(drained.has_gaps));
	} else if (!PyErr_Occurred()) {
		PyErr_SetString(PyExc_ValueError, "these are not the rings' sizes");
	}
	PyBuffer_Release(&records);
	PyBuffer_Release(&heads);
	PyBuffer_Release(&cursors);
	PyBuffer_Release(&to);
	return result;
}

static PyMethodDef functions[] = { { "drain", drain, METH_VARARGS, NULL }, { 0 } };
static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1,
				  .m_methods = functions };

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition), *type = module ? PyType_FromSpec(&core_type) : NULL;

	if (!type || PyModule_AddObjectRef(module, "Core", type))
		Py_CLEAR(module);
	Py_XDECREF(type);
	return module;
}
