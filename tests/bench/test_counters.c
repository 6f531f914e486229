#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "bench/host/counters.h"
#include "bench/host/facts.h"
#include "bench/host/sysfs.h"

#define PORT "/sys/class/infiniband/mlx5_0/ports/1/"
#define INTERFACE "/sys/class/net/eth0/statistics/"

static char root[] = "/tmp/gradwire-counters.XXXXXX";

static void put(const char *name, const char *text)
{
    struct sysfs_folder file = sysfs_at("%s", name);
    for (char *slash = file.path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(file.path, 0700);
        *slash = '/';
    }
    FILE *stream = fopen(file.path, "we");
    assert_non_null(stream);
    fputs(text, stream);
    fclose(stream);
}

static void put_all(const char *value)
{
    put(INTERFACE "rx_crc_errors", value);
    put(INTERFACE "rx_bytes", value);
    put(PORT "counters/symbol_error", value);
    put(PORT "counters/port_rcv_data", value);
    put(PORT "hw_counters/out_of_sequence", value);
    char table[256];
    snprintf(table, sizeof table,
             "Icmp: InErrors\nIcmp: %s\nTcp: OutSegs RetransSegs\nTcp: 1%s %s\n", value, value,
             value);
    put("/proc/net/snmp", table);
}

static void only_trouble_that_rose_is_listed(void **state)
{
    (void)state;
    put_all("5");
    put(INTERFACE "tx_dropped", "7");
    put(INTERFACE "rx_dropped", "9");
    put(PORT "counters/link_downed", "N/A (no PMA)");
    json_t *before = counters_read();
    put_all("12");
    put(INTERFACE "rx_dropped", "0");
    put(PORT "counters/link_downed", "3");
    json_t *after = counters_read();

    json_t *risen = counters_risen(before, after);
    char text[512] = "";
    FACT_EACH (entry, risen)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s %s %lld; ",
                 fact_text(entry, "device"), fact_text(entry, "counter"),
                 fact_integer(entry, "rise"));
    assert_string_equal(text, "eth0 rx_crc_errors 7; mlx5_0:1 symbol_error 7; "
                              "mlx5_0:1 out_of_sequence 7; kernel Tcp RetransSegs 7; ");
    json_decref(before);
    json_decref(after);
    json_decref(risen);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(void)
{
    if (!mkdtemp(root))
        return 1;
    sysfs_set_root(root);
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_trouble_that_rose_is_listed)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed;
}
