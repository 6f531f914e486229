/* Replacing a file so that a reader sees all of the old one or all of the new. */
#ifndef GW_ENGINE_CORE_DRAFT_H
#define GW_ENGINE_CORE_DRAFT_H

#include <stdio.h>

#include "drivers/driver.h"

/*
 * `put` writes a draft beside `path`, and returns 0 or -errno; it need not check the stream. So
 * does this, with the cause in `why`, and then leaves no draft. -EINVAL if `path` is no plain file.
 */
int gw_replace_file(const char *path, int (*put)(FILE *file, const void *context),
                    const void *context, struct gw_reason *why);

#endif
