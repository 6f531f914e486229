#include "tests/fuzz/library.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* As in docs/protocol.md. */
enum {
    STATE_LENGTH_AT = 24,
    STATE_HEAD_BYTES = 32,
    STATE_CHECKSUM_BYTES = 16,
};

static gw_comm *comm;

static void close_job(void)
{
    gw_close(comm);
}

gw_comm *job_of_one(void)
{
    if (comm)
        return comm;
    gw_config *config;
    FUZZ_CHECK(gw_config_new(&config) == 0 && gw_config_set(config, "GW_SIZE", "1") == 0 &&
               gw_config_set(config, "GW_RANK", "0") == 0 &&
               gw_config_set(config, "GW_LOG", "off") == 0 && gw_open(config, &comm) == 0);
    gw_config_free(config);
    atexit(close_job);
    return comm;
}

bool succeeded(int result)
{
    if (result < 0)
        fuzz_check_message(gw_last_error());
    return result >= 0;
}

void seal_states(uint8_t *data, size_t bytes)
{
    for (uint64_t length; bytes >= STATE_HEAD_BYTES + STATE_CHECKSUM_BYTES;) {
        memcpy(&length, data + STATE_LENGTH_AT, sizeof length);
        if (length > bytes - STATE_HEAD_BYTES - STATE_CHECKSUM_BYTES)
            return;
        length += STATE_HEAD_BYTES;
        crypto_generichash(data + length, STATE_CHECKSUM_BYTES, data, length, NULL, 0);
        data += length + STATE_CHECKSUM_BYTES;
        bytes -= length + STATE_CHECKSUM_BYTES;
    }
}
