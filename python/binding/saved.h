/* Saving and restoring what a coder or a gossip handle remembers. */
#ifndef GW_PYTHON_SAVED_H
#define GW_PYTHON_SAVED_H

#include "python/binding/call.h"

struct saver {
    const struct kind *kind;
    size_t (*bytes)(void *object);
    int (*save)(void *object, void *state, size_t capacity);
    int (*restore)(void *object, const void *state, size_t bytes);
    enum manner restoring;
};

/* Both take a function's arguments: the handle, and for restoring the state. */
PyObject *save_state(const struct saver *saver, PyObject *arguments);
PyObject *restore_state(const struct saver *saver, PyObject *arguments);

#endif
