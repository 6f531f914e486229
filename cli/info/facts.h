/* What `gradwire info` knows, as members of one JSON object. */
#ifndef GW_CLI_INFO_FACTS_H
#define GW_CLI_INFO_FACTS_H

#include <jansson.h>

/* Add "cpu", "cores", "huge_pages" and "memlock_bytes". */
void facts_add_host(json_t *facts);

/* Add "version", "kernels", "drivers", "codecs" and "settings". */
void facts_add_library(json_t *facts);

#endif
