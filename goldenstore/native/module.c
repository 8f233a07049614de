/* Offers the passes to Python, with the interpreter's lock released. `__init__.py` describes each function.
 *
 * Python 3.10's stable ABI has no buffer objects, so arrays come by "y#", which takes `bytes` and contiguous NumPy arrays.
 */
#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "passes.h"

/* Giving the lock up costs more than a pass over so few elements, when another thread is waiting for it. */
enum { FEW_ELEMENTS = 1 << 14 };

static PyObject *refuse(void)
{
    PyErr_SetString(PyExc_ValueError, "the sizes do not fit the buffers");
    return NULL;
}

/* A negative number becomes a huge size, which the passes refuse. */
static int parse_numbers(PyObject *tuple, void *into)
{
    const char *bytes;
    Py_ssize_t length, first;
    int kind, in_planes;
    if (!PyArg_Parse(tuple, "(y#ipn)", &bytes, &length, &kind, &in_planes, &first)) return 0;
    if (!PyTuple_Check(tuple)) return refuse() != NULL; /* A list could drop its array while the pass reads it. */
    *(Numbers *)into = (Numbers){(const unsigned char *)bytes, (size_t)length, kind, in_planes, (size_t)first};
    return 1;
}

static PyObject *tally(PyObject *module, PyObject *arguments)
{
    Comparison comparison = {0};
    const char *skipped;
    Py_ssize_t count, skipped_length, row_length, column;
    int saturates;
    if (!PyArg_ParseTuple(arguments, "O&O&O&nz#ddpnn", parse_numbers, &comparison.actual, parse_numbers,
            &comparison.expected, parse_numbers, &comparison.permitted, &count, &skipped, &skipped_length,
            &comparison.widen, &comparison.largest, &saturates, &row_length, &column))
        return NULL;
    comparison.count = (size_t)count, comparison.saturates = saturates;
    comparison.skipped = (const unsigned char *)skipped, comparison.skipped_length = (size_t)skipped_length;
    comparison.row_length = (size_t)row_length, comparison.column = (size_t)column;

    size_t rows;
    if (!golden_check(&comparison, &rows)) return refuse();
    size_t sums_length = rows * SUMS_OF_A_ROW * sizeof(double);
    double *row_sums = PyMem_Malloc(sums_length);
    if (!row_sums) return PyErr_NoMemory();
    Tally found;
    PyThreadState *released = count > FEW_ELEMENTS ? PyEval_SaveThread() : NULL;
    golden_tally(&comparison, &found, row_sums);
    if (released) PyEval_RestoreThread(released);
    PyObject *result = Py_BuildValue("dnnndddy#", found.worst, (Py_ssize_t)found.worst_place, (Py_ssize_t)found.mismatches,
        (Py_ssize_t)found.non_finite, found.squares, found.offset, found.gain, row_sums, (Py_ssize_t)sums_length);
    PyMem_Free(row_sums);
    return result;
}

typedef bool Shuffle(const unsigned char *, size_t, unsigned char *, size_t, size_t);

static PyObject *shuffle(Shuffle *pass, PyObject *arguments)
{
    const char *from, *into;
    Py_ssize_t from_length, into_length, width;
    if (!PyArg_ParseTuple(arguments, "y#y#n", &from, &from_length, &into, &into_length, &width)) return NULL;
    PyThreadState *released = PyEval_SaveThread();
    bool fits = pass((const unsigned char *)from, (size_t)from_length, (unsigned char *)into, (size_t)into_length, (size_t)width);
    PyEval_RestoreThread(released);
    return fits ? Py_BuildValue("") : refuse();
}

static PyObject *join_planes(PyObject *module, PyObject *arguments)
{
    return shuffle(golden_join_planes, arguments);
}

static PyObject *split_planes(PyObject *module, PyObject *arguments)
{
    return shuffle(golden_split_planes, arguments);
}

static PyObject *instructions(PyObject *module, PyObject *nothing)
{
    return PyUnicode_FromString(golden_instructions());
}

static PyMethodDef functions[] = {
    {"tally", tally, METH_VARARGS, NULL},
    {"join_planes", join_planes, METH_VARARGS, NULL},
    {"split_planes", split_planes, METH_VARARGS, NULL},
    {"instructions", instructions, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_passes", .m_methods = functions};

PyMODINIT_FUNC PyInit__passes(void)
{
    return PyModuleDef_Init(&definition);
}
