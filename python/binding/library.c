/* Settings, and what the library says of itself. */
#include "python/binding/call.h"
#include "python/binding/config.h"

gw_config *config_from(PyObject *settings)
{
    gw_config *config = NULL;
    int error = gw_config_new(&config);
    PyObject *key, *item;
    for (Py_ssize_t at = 0; !error && PyDict_Next(settings, &at, &key, &item);) {
        const char *name, *value;
        if (!PyArg_Parse(key, "s", &name) || !PyArg_Parse(item, "s", &value))
            break;
        error = gw_config_set(config, name, value);
    }
    if (error)
        raise_last_error(error);
    if (!PyErr_Occurred())
        return config;
    gw_config_free(config);
    return NULL;
}

static PyObject *names_from(const char *(*name_at)(size_t))
{
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && name_at(i); i++) {
        PyObject *name = text_of(name_at(i));
        if (!name || PyList_Append(names, name) < 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

FUNCTION(names)
{
    if (!PyArg_ParseTuple(arguments, ""))
        return NULL;
    return Py_BuildValue("{sNsNsNsNsN}", "drivers", names_from(gw_driver_name), "codecs",
                         names_from(gw_codec_name), "graphs", names_from(gw_graph_name), "settings",
                         names_from(gw_setting_name), "counters", names_from(gw_peer_counter_name));
}

FUNCTION(version)
{
    return PyArg_ParseTuple(arguments, "") ? text_of(gw_version()) : NULL;
}

static int look_up(const gw_config *config, const char *name, const char **value,
                   const char **origin)
{
    *value = gw_setting_value(config, name, origin);
    return 0;
}

FUNCTION(setting)
{
    PyObject *settings, *pair = NULL;
    const char *name, *value = NULL, *origin = NULL;
    if (!PyArg_ParseTuple(arguments, "O!s", &PyDict_Type, &settings, &name))
        return NULL;
    gw_config *config = config_from(settings);
    if (config && CALL_WITHOUT_HANDLE(look_up(config, name, &value, &origin)) == 0)
        pair = value ? Py_BuildValue("NN", text_of(value), text_of(origin))
                     : raise_error(-ENOENT, "there is no setting %s; see gradwire info", name);
    gw_config_free(config);
    return pair;
}

FUNCTION(set_log_level)
{
    int level;
    if (!PyArg_ParseTuple(arguments, "i", &level))
        return NULL;
    return none_unless_failed(CALL_WITHOUT_HANDLE(gw_set_log_level((gw_level)level)));
}

/* The Python package needs these of an array before it passes the array to a call. */
FUNCTION(describe)
{
    struct view view;
    if (!PyArg_ParseTuple(arguments, "O&", to_input_numbers, &view))
        return NULL;
    PyObject *description = Py_BuildValue("ni", (Py_ssize_t)view.count, view.type);
    view_close(&view);
    return description;
}

PyMethodDef library_functions[] = {
    LISTED(names), LISTED(version), LISTED(setting), LISTED(set_log_level), LISTED(describe), {0},
};
