#include "bench/host/footprint.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t bench_resident_bytes(void)
{
    static const char *const kinds[] = {"Pss_Anon:", "Pss_Shmem:", "Private_Hugetlb:"};
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    if (!file)
        return 0;
    size_t kib = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++)
            if (strncmp(line, kinds[i], strlen(kinds[i])) == 0)
                kib += strtoull(line + strlen(kinds[i]), NULL, 10);
    fclose(file);
    return kib * 1024;
}

size_t bench_open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1; /* the folder's own */
}
