/* Without libFuzzer a target runs its seeds, and then the files that it is given. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/harness.h"

int main(int argc, char **argv)
{
    /* The harness changes the working directory. */
    for (int i = 1; i < argc; i++)
        FUZZ_CHECK((argv[i] = realpath(argv[i], NULL)));
    printf("%zu seeds were accepted\n", fuzz_start(NULL));
    for (int i = 1; i < argc; i++) {
        struct fuzz_input input = fuzz_read_file(argv[i]);
        printf("%s: %s\n", argv[i], fuzz_run(input.data, input.bytes) ? "accepted" : "refused");
        free(argv[i]);
    }
    return 0;
}
