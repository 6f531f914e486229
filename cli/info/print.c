/* The facts, for people. The verdicts come last, where a terminal leaves them in view. */
#include <stdio.h>
#include <string.h>

#include "cli/info/facts.h"

static void print_words(const json_t *words)
{
    FACT_EACH (word, words)
        print_part(" %s", json_string_value(word));
}

static void print_if_known(const json_t *object, const char *label, const char *key)
{
    if (json_is_integer(json_object_get(object, key)))
        print_part(", %s%lld", label, fact_integer(object, key));
    else if (*fact_text(object, key))
        print_part(", %s%s", label, fact_text(object, key));
}

static void print_settings(const json_t *settings)
{
    puts("\nSettings");
    FACT_EACH (setting, settings) {
        if (*fact_text(setting, "value"))
            print_line("  %s=%s (%s)", fact_text(setting, "name"), fact_text(setting, "value"),
                       fact_text(setting, "origin"));
        else
            print_line("  %s (not set)", fact_text(setting, "name"));
        print_line("      %s", fact_text(setting, "help"));
        if (*fact_text(setting, "error"))
            print_line("      ERROR: %s", fact_text(setting, "error"));
    }
}

static void print_processors(const json_t *facts)
{
    const json_t *cpu = json_object_get(facts, "cpu"), *cores = json_object_get(facts, "cores");
    print_line("  cpu         %s (%s)", fact_text(cpu, "model"), fact_text(cpu, "architecture"));
    print_part("  features   ");
    print_words(json_object_get(cpu, "features"));
    size_t threads = 0;
    FACT_EACH (core, cores)
        threads += json_array_size(core);
    putchar('\n');
    print_line("  affinity    CPUs %s: %zu physical cores, %zu logical",
               fact_text(facts, "affinity"), json_array_size(cores), threads);
    if (fact_is_known(facts, "cpu_quota"))
        print_line("  cpu quota   %g CPUs", fact_number(facts, "cpu_quota"));
    else
        puts("  cpu quota   none");
}

static void print_node(const json_t *node)
{
    print_part("  NUMA node %lld CPUs %s, %.1f GiB", fact_integer(node, "node"),
               *fact_text(node, "cpus") ? fact_text(node, "cpus") : "none",
               fact_number(node, "memory_bytes") / (1 << 30));
    FACT_EACH (size, json_object_get(node, "huge_pages"))
        if (fact_integer(size, "reserved") > 0)
            print_part(", %lld of %lld huge pages of %lld KiB free", fact_integer(size, "free"),
                       fact_integer(size, "reserved"), fact_integer(size, "page_bytes") / 1024);
    putchar('\n');
}

static void print_host(const json_t *facts)
{
    const json_t *host = json_object_get(facts, "host");
    putchar('\n');
    print_line("Host %s, Linux %s", fact_text(host, "name"), fact_text(host, "kernel"));
    print_processors(facts);
    FACT_EACH (node, json_object_get(facts, "numa_nodes"))
        print_node(node);
    const json_t *pages = json_object_get(facts, "huge_pages");
    print_line("  huge pages  %lld free of %lld reserved, %lld KiB each; transparent: %s, and for "
               "shared memory: %s",
               fact_integer(pages, "free"), fact_integer(pages, "reserved"),
               fact_integer(pages, "page_bytes") / 1024, fact_text(pages, "transparent"),
               fact_text(pages, "transparent_shared"));
    if (fact_is_known(facts, "memlock_bytes"))
        print_line("  memlock     %lld KiB", fact_integer(facts, "memlock_bytes") / 1024);
    else
        puts("  memlock     unlimited");
    print_line("  open files  %lld", fact_integer(facts, "open_files"));
    print_line("  IOMMU       %s", json_is_true(json_object_get(facts, "iommu")) ? "on" : "none");
}

static void print_hardware(const json_t *device)
{
    print_if_known(device, "", "driver");
    print_if_known(device, "PCI ", "pci");
    print_if_known(device, "NUMA node ", "numa_node");
}

static void print_interface(const json_t *interface)
{
    print_part("  %-15s %s", fact_text(interface, "name"), fact_text(interface, "state"));
    print_if_known(interface, "MTU ", "mtu");
    if (fact_integer(interface, "speed_mbps") > 0)
        print_part(", %g Gbit/s", fact_number(interface, "speed_mbps") / 1000);
    print_hardware(interface);
    const json_t *addresses = json_object_get(interface, "addresses");
    print_part("%s", json_array_size(addresses) > 0 ? "," : "");
    print_words(addresses);
    putchar('\n');
}

static void print_nic(const json_t *nic)
{
    print_part("  %-15s %s, %s", fact_text(nic, "address"), fact_text(nic, "id"),
               fact_is_known(nic, "driver") ? fact_text(nic, "driver") : "no driver");
    print_if_known(nic, "NUMA node ", "numa_node");
    print_if_known(nic, "IOMMU group ", "iommu_group");
    print_if_known(nic, "virtual function of ", "physical_function");
    const json_t *link = json_object_get(nic, "pcie");
    if (json_is_object(link))
        print_part(", %s x%lld", fact_text(link, "speed"), fact_integer(link, "width"));
    putchar('\n');
}

static void print_port(const json_t *port)
{
    print_part("    port %lld: %s (%s)", fact_integer(port, "port"), fact_text(port, "state"),
               fact_text(port, "physical_state"));
    print_if_known(port, "", "link_layer");
    print_if_known(port, "", "rate");
    print_if_known(port, "MTU ", "mtu");
    print_if_known(port, "LID ", "lid");
    print_if_known(port, "subnet manager at LID ", "sm_lid");
    putchar('\n');
    FACT_EACH (gid, json_object_get(port, "gids")) {
        print_part("      GID %-3lld %s", fact_integer(gid, "index"), fact_text(gid, "type"));
        print_if_known(gid, "", "address");
        print_if_known(gid, "", "interface");
        putchar('\n');
    }
    FACT_EACH (pkey, json_object_get(port, "pkeys"))
        print_line("      P_Key %lld 0x%04llx", fact_integer(pkey, "index"),
                   (unsigned long long)fact_integer(pkey, "key"));
}

static void print_rdma_device(const json_t *device)
{
    print_part("  %-15s %s", fact_text(device, "name"),
               fact_is_known(device, "driver") ? "hardware" : "software");
    print_hardware(device);
    print_if_known(device, "firmware ", "firmware");
    putchar('\n');
    FACT_EACH (port, json_object_get(device, "ports"))
        print_port(port);
}

static void print_driver(const json_t *driver)
{
    print_line("  %-11s %s%s%s", fact_text(driver, "name"),
               json_is_true(json_object_get(driver, "ready")) ? "ready" : "cannot run",
               *fact_text(driver, "detail") ? ": " : "", fact_text(driver, "detail"));
}

static void print_job(const json_t *job)
{
    puts("\nJob");
    print_line("  %s: %s", json_is_true(json_object_get(job, "ready")) ? "ready" : "cannot start",
               fact_text(job, "detail"));
}

static void print_warning(const json_t *warning)
{
    print_line("  - %s", fact_text(warning, "text"));
}

static void print_section(const char *title, const json_t *items, void (*print)(const json_t *))
{
    printf("\n%s\n%s", title, json_array_size(items) > 0 ? "" : "  none\n");
    FACT_EACH (item, items)
        print(item);
}

void facts_print(const json_t *facts)
{
    print_line("gradwire %s", fact_text(facts, "version"));
    print_line("  kernels     %s", fact_text(facts, "kernels"));
    print_part("  codecs     ");
    print_words(json_object_get(facts, "codecs"));
    putchar('\n');
    print_settings(json_object_get(facts, "settings"));
    print_host(facts);
    print_section("Interfaces", json_object_get(facts, "interfaces"), print_interface);
    print_section("PCI network devices", json_object_get(facts, "pci_nics"), print_nic);
    print_section("RDMA devices", json_object_get(facts, "rdma_devices"), print_rdma_device);
    print_section("Drivers", json_object_get(facts, "drivers"), print_driver);
    print_job(json_object_get(facts, "job"));
    print_section("Warnings", json_object_get(facts, "warnings"), print_warning);
}
