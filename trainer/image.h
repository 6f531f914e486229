/* How the features of a sample make up a picture. */
#ifndef GW_TRAINER_IMAGE_H
#define GW_TRAINER_IMAGE_H

#include <stdbool.h>
#include <stddef.h>

/* All zero if the features are no picture. */
struct image_shape {
    size_t channels, height, width;
    bool channels_last; /* pixel after pixel, and not plane after plane */
};

/* A square of one channel, if that is what so many features make. */
static inline struct image_shape image_square(size_t features)
{
    size_t side = 1;
    while (side * side < features)
        side++;
    return side * side == features ? (struct image_shape){1, side, side, false}
                                   : (struct image_shape){0};
}

#endif
