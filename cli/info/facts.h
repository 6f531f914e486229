/* What `gradwire info` knows, as members of one JSON object. docs/commands.md lists them. */
#ifndef GW_CLI_INFO_FACTS_H
#define GW_CLI_INFO_FACTS_H

#include "bench/host/facts.h"

/* Add "version", "kernels", "drivers", "job", "codecs" and "settings". */
void facts_add_library(json_t *facts);

/* Add "host", "cpu", "cores", "affinity", "cpu_quota" and the limits of this process. */
void facts_add_host(json_t *facts);

/* Add "huge_pages" and "numa_nodes". */
void facts_add_memory(json_t *facts);

/* Add "interfaces", "pci_nics" and "iommu". */
void facts_add_network(json_t *facts);

/* Add "rdma_devices". */
void facts_add_rdma(json_t *facts);

/* Add "warnings", which follow from all the others. */
void facts_add_warnings(json_t *facts);

/* Print all of them for people. */
void facts_print(const json_t *facts);

#endif
