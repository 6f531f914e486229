#ifndef GW_PYTHON_CONFIG_H
#define GW_PYTHON_CONFIG_H

#include "python/binding/binding.h"

/* From a dict of strings, spelled as in the environment. The caller frees it. */
gw_config *config_from(PyObject *settings);

#endif
