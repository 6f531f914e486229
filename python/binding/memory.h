/* Pool memory as a Python buffer. Arrays over it keep it alive, also past its communicator. */
#ifndef GW_PYTHON_MEMORY_H
#define GW_PYTHON_MEMORY_H

#include "python/binding/binding.h"

extern PyTypeObject memory_type;

#endif
