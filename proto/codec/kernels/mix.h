/*
 * Decode and mix. body.h includes this once for each width of sums. A step works on `vectors`
 * vectors of `n` elements each, from element `at`, and keeps its sums in registers however many
 * neighbours there are.
 */

INLINE void WIDE(mix_exact_step)(const struct gw_mix *mix, size_t at, size_t vectors, size_t n)
{
    const size_t size = gw_type_size(mix->type);
    for (size_t k = 0; mix->before && k < vectors; k++) {
        size_t start = (at + k * n) * size;
        store_bytes((char *)mix->before + start, load_bytes((const char *)mix->x + start, n * size),
                    n * size);
    }
    VREAL sum[UNROLL], low[UNROLL], high[UNROLL];
    for (size_t k = 0; k < vectors; k++) {
        low[k] = high[k] = WIDE(load)(mix->type, mix->x, at + k * n, n);
        sum[k] = low[k] * (REAL)mix->self_weight;
    }
    for (size_t j = 0; j < mix->neighbours; j++) {
        const REAL weight = (REAL)mix->weights[j];
        for (size_t k = 0; k < vectors; k++) {
            VREAL theirs = WIDE(load)(mix->type, mix->shards[j], at + k * n, n);
            sum[k] += theirs * weight;
            low[k] = WIDE(lesser)(low[k], theirs);
            high[k] = WIDE(greater)(high[k], theirs);
        }
    }
    for (size_t k = 0; k < vectors; k++) {
        VREAL clamped = WIDE(lesser)(high[k], WIDE(greater)(low[k], sum[k]));
        WIDE(store)(mix->type, mix->x, at + k * n, n, WIDE(standard_nan)(clamped));
    }
}

/* The lossy expression, with every value first multiplied by `factor`. */
INLINE void WIDE(lossy_sums)(const struct gw_mix *mix, enum gw_codec_id codec, size_t at,
                             size_t vectors, size_t n, REAL factor, VREAL *sum)
{
    VREAL own[UNROLL];
    for (size_t k = 0; k < vectors; k++) {
        own[k] = WIDE(decode)(codec, mix->own, at, k, n) * factor;
        sum[k] = -(VREAL){0}; /* the zero that changes nothing it is added to */
    }
    for (size_t j = 0; j < mix->neighbours; j++) {
        const REAL weight = (REAL)mix->weights[j];
        for (size_t k = 0; k < vectors; k++)
            sum[k] += (WIDE(decode)(codec, mix->shards[j], at, k, n) * factor - own[k]) * weight;
    }
    for (size_t k = 0; k < vectors; k++)
        sum[k] += WIDE(load)(mix->type, mix->x, at + k * n, n) * factor;
}

/* The sign bit is set in the lanes that are NaN or beyond the range of `type`. */
INLINE VWORD WIDE(out_of_range)(enum gw_type type, VREAL v)
{
    return (VWORD)((VREAL){0} + (REAL)largest_finite(type)) - ((VWORD)v & ~SIGN);
}

/* False, with nothing written, if a result is out of range. */
INLINE bool WIDE(mix_lossy_step)(const struct gw_mix *mix, enum gw_codec_id codec, size_t at,
                                 size_t vectors, size_t n)
{
    VREAL sum[UNROLL];
    VWORD outside = {0};
    WIDE(lossy_sums)(mix, codec, at, vectors, n, 1, sum);
    for (size_t k = 0; k < vectors; k++)
        outside |= WIDE(out_of_range)(mix->type, sum[k]);
    if (any_bit((vu32)(outside & SIGN)))
        return false;
    for (size_t k = 0; k < vectors; k++)
        WIDE(store)(mix->type, mix->x, at + k * n, n, sum[k]);
    return true;
}

/*
 * Huge values of opposite signs overflow in their difference, and a quantisation error can push a
 * result just out of range. Such lanes are redone at a quarter of the size, and saturate. Lanes
 * that still are not finite had an input that was not.
 */
INLINE VREAL WIDE(saturate)(enum gw_type type, VREAL plain, VREAL quarter)
{
    const VREAL limit = (VREAL){0} + (REAL)largest_finite(type);
    VREAL saturated = WIDE(lesser)(limit, WIDE(greater)(-limit, quarter * 4));
    vu32 redone = blend((vu32)(quarter * 0 == 0), (vu32)saturated, (vu32)quarter);
    vu32 outside = (vu32)((VINT)WIDE(out_of_range)(type, plain) < 0);
    return WIDE(standard_nan)((VREAL)blend(outside, redone, (vu32)plain));
}

KERNEL void WIDE(mix_lossy_saturating)(const struct gw_mix *mix, enum gw_codec_id codec, size_t at,
                                       size_t n)
{
    VREAL plain, quarter;
    WIDE(lossy_sums)(mix, codec, at, 1, n, 1, &plain);
    WIDE(lossy_sums)(mix, codec, at, 1, n, (REAL)0.25, &quarter);
    WIDE(store)(mix->type, mix->x, at, n, WIDE(saturate)(mix->type, plain, quarter));
}

INLINE bool WIDE(mix_step)(const struct gw_mix *mix, enum gw_codec_id codec, size_t at,
                           size_t vectors, size_t n)
{
    if (codec != GW_CODEC_NONE)
        return WIDE(mix_lossy_step)(mix, codec, at, vectors, n);
    WIDE(mix_exact_step)(mix, at, vectors, n);
    return true;
}

/* The main loop, for one type. Returns how far it came. */
INLINE size_t WIDE(mix_bulk)(const struct gw_mix *any, enum gw_codec_id codec, enum gw_type type)
{
    /* Stores to x cannot change a copy, so its fields stay in registers. */
    struct gw_mix mix = *any;
    mix.type = type;
    size_t at = 0;
    for (; at + STEP <= mix.count; at += STEP) {
        fetch_upcoming(&mix, at, STEP);
        fetch_ahead(type, mix.x, at, STEP, mix.count);
        for (size_t j = 0; j < mix.neighbours && codec == GW_CODEC_NONE; j++)
            fetch_ahead(type, mix.shards[j], at, STEP, mix.count);
        if (!WIDE(mix_step)(&mix, codec, at, UNROLL, LANES))
            break;
    }
    return at;
}

/* Whatever the main loop left, a vector at a time and for any type. */
INLINE void WIDE(mix_rest)(const struct gw_mix *mix, enum gw_codec_id codec, size_t at)
{
    for (; at < mix->count; at += LANES) {
        size_t n = mix->count - at < LANES ? mix->count - at : LANES;
        bool done = n == LANES ? WIDE(mix_step)(mix, codec, at, 1, LANES)
                               : WIDE(mix_step)(mix, codec, at, 1, n);
        if (!done)
            WIDE(mix_lossy_saturating)(mix, codec, at, n);
    }
}

/* The lossy expression for the `count` elements of the block at `at`. */
INLINE void WIDE(block_sums)(unsigned bits, const struct gw_mix *mix, enum gw_type type, size_t at,
                             size_t count, REAL factor, VREAL *sum)
{
    const size_t start = gw_blocks_bytes(bits, at);
    _Alignas(VECTOR_BYTES) float own[GW_CODEC_BLOCK], theirs[GW_CODEC_BLOCK];
    decode_block(bits, (const char *)mix->own + start, count, (char *)own);
    for (size_t i = 0; i < count; i += LANES)
        sum[i / LANES] = -(VREAL){0};
    for (size_t j = 0; j < mix->neighbours; j++) {
        const REAL weight = (REAL)mix->weights[j];
        decode_block(bits, (const char *)mix->shards[j] + start, count, (char *)theirs);
        for (size_t i = 0; i < count; i += LANES) {
            VREAL term =
                (WIDE(load_f32)(theirs + i) * factor - WIDE(load_f32)(own + i) * factor) * weight;
            sum[i / LANES] += term;
        }
    }
    for (size_t i = 0; i < count; i += LANES) {
        size_t n = count - i < LANES ? count - i : LANES;
        sum[i / LANES] += WIDE(load)(type, mix->x, at + i, n) * factor;
    }
}

KERNEL void WIDE(mix_block_saturating)(unsigned bits, const struct gw_mix *mix, size_t at,
                                       size_t count)
{
    VREAL sums[2][GW_CODEC_BLOCK / LANES];
#pragma GCC unroll 1
    for (size_t pass = 0; pass < 2; pass++)
        WIDE(block_sums)(bits, mix, mix->type, at, count, pass ? (REAL)0.25 : 1, sums[pass]);
    for (size_t i = 0; i < count; i += LANES) {
        VREAL result = WIDE(saturate)(mix->type, sums[0][i / LANES], sums[1][i / LANES]);
        WIDE(store)(mix->type, mix->x, at + i, count - i < LANES ? count - i : LANES, result);
    }
}

/* Values of other widths than 4 and 8 bits are unpacked a block at a time, so these sums pass
 * through memory. */
INLINE void WIDE(mix_blocks)(unsigned bits, const struct gw_mix *mix, enum gw_type type)
{
    char *const x = mix->x;
    size_t at = 0;
    for (; at + GW_CODEC_BLOCK <= mix->count; at += GW_CODEC_BLOCK) {
        VREAL sum[GW_CODEC_BLOCK / LANES];
        VWORD outside = {0};
        fetch_ahead(type, x, at, GW_CODEC_BLOCK, mix->count);
        WIDE(block_sums)(bits, mix, type, at, GW_CODEC_BLOCK, 1, sum);
        for (size_t k = 0; k < GW_CODEC_BLOCK / LANES; k++)
            outside |= WIDE(out_of_range)(type, sum[k]);
        if (any_bit((vu32)(outside & SIGN))) {
            WIDE(mix_block_saturating)(bits, mix, at, GW_CODEC_BLOCK);
            continue;
        }
        for (size_t k = 0; k < GW_CODEC_BLOCK / LANES; k++)
            WIDE(store)(type, x, at + k * LANES, LANES, sum[k]);
    }
    if (at < mix->count)
        WIDE(mix_block_saturating)(bits, mix, at, mix->count - at);
}

INLINE void WIDE(accumulate_step)(enum gw_type type, const char *values, size_t at, size_t n,
                                  REAL weight, char *sums)
{
    VREAL sum =
        WIDE(load)(gw_sum_type(type), sums, at, n) + WIDE(load)(type, values, at, n) * weight;
    WIDE(store)(gw_sum_type(type), sums, at, n, WIDE(standard_nan)(sum));
}

INLINE void WIDE(accumulate)(enum gw_type type, const char *values, size_t count, REAL weight,
                             char *sums)
{
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        WIDE(accumulate_step)(type, values, at, LANES, weight, sums);
    if (at < count)
        WIDE(accumulate_step)(type, values, at, count - at, weight, sums);
}
