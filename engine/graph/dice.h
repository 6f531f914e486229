/* Seeded random numbers (SplitMix64). Any change here changes every user's random graphs. */
#ifndef GW_ENGINE_GRAPH_DICE_H
#define GW_ENGINE_GRAPH_DICE_H

#include <stddef.h>
#include <stdint.h>

struct gw_dice {
    uint64_t state;
};

static inline uint64_t gw_dice_next(struct gw_dice *dice)
{
    uint64_t bits = dice->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline struct gw_dice gw_dice_for(uint64_t seed, uint64_t round)
{
    struct gw_dice dice = {seed};
    dice.state = gw_dice_next(&dice) ^ round;
    dice.state = gw_dice_next(&dice);
    return dice;
}

static inline size_t gw_dice_below(struct gw_dice *dice, size_t limit)
{
    return (size_t)((__uint128_t)gw_dice_next(dice) * limit >> 64);
}

#endif
