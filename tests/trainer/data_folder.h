/* For tests that write a data set into a scratch folder, and load it from there. */
#ifndef GW_TESTS_TRAINER_DATA_FOLDER_H
#define GW_TESTS_TRAINER_DATA_FOLDER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "trainer/data/dataset.h"

int enter_folder(void **state);
int leave_folder(void **state);

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

/* All of the present folder, on one rank. */
extern const struct dataset_request everything;

void save_bytes(const char *name, const void *bytes, size_t size);

/* Gzip `head`, and then `unit` again and again, until there are `total` bytes of those. */
void save_repeated(const char *name, const char *head, size_t head_size, const char *unit,
                   size_t unit_size, size_t total);

void load(struct dataset *data, struct dataset_request request);
void assert_request_refused(struct dataset_request request, const char *name, const char *cause);
void assert_image_equal(struct image_shape image, struct image_shape expected);

/* Put a device, a FIFO and too large a file in the place of `name`, which is then gone. */
void assert_endless_files_refused(const char *name, unsigned limit_gib);

#endif
