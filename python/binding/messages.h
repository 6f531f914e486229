#ifndef GW_PYTHON_MESSAGES_H
#define GW_PYTHON_MESSAGES_H

#include "python/binding/binding.h"

/* For a status, until the library has written it. */
#define NO_STATUS ((gw_status){.peer = GW_ANY_PEER})

bool add_status_type(PyObject *module);
/* After a failure, the exception gets what is known of the message. */
PyObject *status_unless_failed(const gw_status *status, int result);

#endif
