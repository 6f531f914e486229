/* gradwire._native: the library's calls, one for one. The package around it is the interface. */
#include "python/binding/call.h"
#include "python/binding/memory.h"
#include "python/binding/messages.h"

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "gradwire._native",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyMethodDef *const functions[] = {
        coded_functions,   collective_functions, comm_functions,    gossip_functions,
        graph_functions,   handle_functions,     library_functions, memory_functions,
        message_functions, observing_functions,  parcel_functions,  store_functions,
    };
    PyObject *module = PyModule_Create(&definition);
    bool ready = module && calls_prepare() && dlpack_prepare() && add_status_type(module) &&
                 PyModule_AddType(module, &handle_type) == 0 &&
                 PyModule_AddType(module, &memory_type) == 0;
    for (size_t i = 0; ready && i < sizeof functions / sizeof *functions; i++)
        ready = PyModule_AddFunctions(module, functions[i]) == 0;
    if (!ready)
        Py_CLEAR(module);
    return module;
}
