// cuwhy._native: libcuwhy's timers and allocator, called from Python.
#include "binding.h"

#include <cuwhy/allocator.h>
#include <cuwhy/timer.h>

#include <string.h>

static PyObject *cuda_error;

PyObject *binding_raise(cuwhy_status status)
{
    PyErr_SetString(status == CUWHY_BAD_INPUT ? PyExc_ValueError : cuda_error, cuwhy_last_error());
    return NULL;
}

static PyObject *none_or_raise(cuwhy_status status)
{
    return status == CUWHY_OK ? Py_NewRef(Py_None) : binding_raise(status);
}

static PyObject *region_begin(PyObject *module, PyObject *arguments)
{
    const char *name;
    unsigned long long stream;
    if (!PyArg_ParseTuple(arguments, "sK:timer", &name, &stream))
        return NULL;
    return none_or_raise(cuwhy_region_begin(name, (struct CUstream_st *)stream));
}

static PyObject *region_end(PyObject *module, PyObject *unused)
{
    return none_or_raise(cuwhy_region_end());
}

// A handle is passed to Python as bytes. An empty `parent` stands for NULL.
static PyObject *region_open(PyObject *module, PyObject *arguments)
{
    const char *name, *parent;
    unsigned long long stream;
    Py_ssize_t parent_size;
    cuwhy_region_handle handle;
    if (!PyArg_ParseTuple(arguments, "sKy#:timer", &name, &stream, &parent, &parent_size))
        return NULL;
    const void *parent_handle =
        parent_size == sizeof handle ? memcpy(&handle, parent, sizeof handle) : NULL;
    cuwhy_status status =
        cuwhy_region_open(name, (struct CUstream_st *)stream, parent_handle, &handle);
    return status == CUWHY_OK ? PyBytes_FromStringAndSize((char *)&handle, sizeof handle)
                              : binding_raise(status);
}

static PyObject *region_close(PyObject *module, PyObject *bytes)
{
    cuwhy_region_handle handle = {0};
    if (PyBytes_Check(bytes) && PyBytes_Size(bytes) == sizeof handle)
        memcpy(&handle, PyBytes_AsString(bytes), sizeof handle);
    return none_or_raise(cuwhy_region_close(&handle));
}

struct memory_file {
    FILE *file;
    char *text;
    size_t bytes;
};

static bool memory_file_open(struct memory_file *out)
{
    out->file = open_memstream(&out->text, &out->bytes);
    return out->file || PyErr_NoMemory();
}

static PyObject *memory_file_close(struct memory_file *out, cuwhy_status status)
{
    fclose(out->file);
    PyObject *text = status == CUWHY_OK ? PyUnicode_FromString(out->text) : binding_raise(status);
    free(out->text);
    return text;
}

static PyObject *print_regions(PyObject *module, PyObject *arguments)
{
    int json, wait, reset;
    struct memory_file out;
    if (!PyArg_ParseTuple(arguments, "ppp", &json, &wait, &reset) || !memory_file_open(&out))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    cuwhy_status status =
        cuwhy_regions_print(wait * CUWHY_REGIONS_WAIT | reset * CUWHY_REGIONS_RESET,
                            json ? CUWHY_JSON : CUWHY_TEXT, out.file);
    PyEval_RestoreThread(thread);
    return memory_file_close(&out, status);
}

static PyObject *print_measurement(const cuwhy_measurement *measurement, cuwhy_format format)
{
    struct memory_file out;
    if (!memory_file_open(&out))
        return NULL;
    return memory_file_close(&out, cuwhy_measurement_print(measurement, format, out.file));
}

struct callback {
    PyObject *function;
    PyThreadState *thread;
};

static int invoke_callback(void *argument, struct CUstream_st *stream)
{
    struct callback *callback = argument;
    PyEval_RestoreThread(callback->thread);
    PyObject *result = PyErr_CheckSignals() ? NULL : PyObject_CallNoArgs(callback->function);
    Py_XDECREF(result);
    callback->thread = PyEval_SaveThread();
    return !result;
}

static PyObject *measure(PyObject *module, PyObject *arguments)
{
    struct callback callback;
    cuwhy_measure_options options = {0};
    cuwhy_measurement measurement;
    unsigned long long stream;
    int warm;
    if (!PyArg_ParseTuple(arguments, "OKddpdd:timeit", &callback.function, &stream,
                          &options.precision, &options.most_s, &warm, &options.memory_bytes,
                          &options.link_bytes))
        return NULL;
    options.stream = (struct CUstream_st *)stream;
    options.warm = warm;
    callback.thread = PyEval_SaveThread();
    cuwhy_status status = cuwhy_measure(invoke_callback, &callback, &options, &measurement);
    PyEval_RestoreThread(callback.thread);
    if (status != CUWHY_OK)
        return PyErr_Occurred() ? NULL : binding_raise(status);
    return Py_BuildValue("NN", print_measurement(&measurement, CUWHY_JSON),
                         print_measurement(&measurement, CUWHY_TEXT));
}

static PyObject *allocate_memory(PyObject *module, PyObject *arguments)
{
    Py_ssize_t bytes;
    int is_pinned;
    void *pointer;
    if (!PyArg_ParseTuple(arguments, "np", &bytes, &is_pinned))
        return NULL;
    if (bytes <= 0)
        return PyErr_Format(PyExc_ValueError, "nbytes must be positive, not %zd", bytes);
    PyThreadState *thread = PyEval_SaveThread();
    cuwhy_status status =
        (is_pinned ? cuwhy_allocate_pinned : cuwhy_allocate_device)((size_t)bytes, &pointer);
    PyEval_RestoreThread(thread);
    return status == CUWHY_OK ? PyLong_FromVoidPtr(pointer) : binding_raise(status);
}

// A finalizer has no caller to report to. After a reset, or in a forked child, nothing is left to
// free.
static PyObject *free_memory(PyObject *module, PyObject *address)
{
    void *pointer = PyLong_AsVoidPtr(address);
    PyThreadState *thread = PyEval_SaveThread();
    cuwhy_free(pointer);
    PyEval_RestoreThread(thread);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *empty_cache(PyObject *module, PyObject *unused)
{
    PyThreadState *thread = PyEval_SaveThread();
    cuwhy_status status = cuwhy_empty_cache();
    PyEval_RestoreThread(thread);
    return none_or_raise(status);
}

static PyMethodDef methods[] = {
    {"allocate_memory", allocate_memory, METH_VARARGS, NULL},
    {"free_memory", free_memory, METH_O, NULL},
    {"empty_cache", empty_cache, METH_NOARGS, NULL},
    {"region_begin", region_begin, METH_VARARGS, NULL},
    {"region_end", region_end, METH_NOARGS, NULL},
    {"region_open", region_open, METH_VARARGS, NULL},
    {"region_close", region_close, METH_O, NULL},
    {"print_regions", print_regions, METH_VARARGS, NULL},
    {"measure", measure, METH_VARARGS, NULL},
    {"copy", (PyCFunction)(void (*)(void))binding_copy, METH_FASTCALL, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cuwhy._native", .m_size = -1,
                                     .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    cuda_error = PyErr_NewExceptionWithDoc("cuwhy.Error", "The driver or the system failed.",
                                           PyExc_RuntimeError, NULL);
    if (module && (PyModule_AddObjectRef(module, "Error", cuda_error) ||
                   PyModule_AddStringConstant(module, "version", CUWHY_VERSION)))
        Py_CLEAR(module);
    return module;
}
