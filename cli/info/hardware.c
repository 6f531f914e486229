#include "cli/info/hardware.h"

#include <stdlib.h>
#include <string.h>

#include "bench/host/facts.h"

/* A virtio or auxiliary device hangs one level below its PCI function. */
static bool find_pci_function(const struct sysfs_folder *folder, struct sysfs_folder *function)
{
    static const char *const places[] = {"device", "device/.."};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        if (!realpath(sysfs_in(folder, places[i]).path, function->path))
            return false;
        json_t *bus = sysfs_link(function, "subsystem");
        bool is_pci = json_is_string(bus) && strcmp(json_string_value(bus), "pci") == 0;
        json_decref(bus);
        if (is_pci)
            return true;
    }
    return false;
}

void hardware_describe(json_t *object, const struct sysfs_folder *folder)
{
    struct sysfs_folder function;
    bool is_pci = find_pci_function(folder, &function);
    json_object_set_new(object, "pci", fact_from_text(is_pci ? basename(function.path) : NULL));
    json_object_set_new(object, "driver", sysfs_link(folder, "device/driver"));
    json_object_set_new(object, "numa_node",
                        is_pci ? sysfs_number(&function, "numa_node") : json_null());
}
