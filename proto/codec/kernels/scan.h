/* Loops that only look at magnitudes. body.h includes this once for each width of lanes. */

INLINE bool WIDE(all_below)(enum gw_type type, const char *x, size_t count, REAL limit)
{
    /* As integers a NaN is above every limit, so it too leaves the sign bit of a difference clear.
     */
    const VWORD bound = (VWORD)((VREAL){0} + limit);
    VWORD below = SIGN;
    size_t at = 0;
    for (; at + STEP <= count; at += STEP) {
        fetch_ahead(type, x, at, STEP, count);
        for (size_t k = 0; k < UNROLL; k++)
            below &= ((VWORD)WIDE(load)(type, x, at + k * LANES, LANES) & ~SIGN) - bound;
    }
    for (; at < count; at += LANES) {
        size_t n = count - at < LANES ? count - at : LANES;
        below &= ((VWORD)WIDE(load)(type, x, at, n) & ~SIGN) - bound;
    }
    return !any_bit((vu32)(below ^ SIGN));
}

INLINE size_t WIDE(lane_total)(VINT counts)
{
    size_t total = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        total += (size_t)counts[lane];
    return total;
}

/* The last few elements, one by one. */
INLINE size_t WIDE(scan_rest)(const struct gw_scan *job, size_t at, uint32_t *indices,
                              struct gw_census *census)
{
    size_t found = 0;
    for (; at < job->end; at++) {
        const int64_t magnitude = (int64_t)gw_magnitude(job->type, job->x, at);
        indices[found] = (uint32_t)at;
        found += magnitude > job->low && magnitude < job->high;
        if (census) {
            census->from_low += magnitude >= job->low;
            census->from_high += magnitude >= job->high;
            census->above += magnitude > job->high;
        }
    }
    return found;
}

INLINE size_t WIDE(scan)(const struct gw_scan *any, enum gw_type loaded_as, uint32_t *indices,
                         struct gw_census *census)
{
    enum {
        WORD = 64 /* elements to a mask */
    };
    const struct gw_scan job = *any;
    const INT infinite = (INT)gw_infinite_magnitude(job.type);
    const INT low = (INT)job.low, high = (INT)job.high;
    VINT below_low = {0}, below_high = {0}, above = {0}; /* a true comparison is -1 */
    size_t found = 0, at = job.begin;
    for (; at + WORD <= job.end; at += WORD) {
        uint64_t mask = 0;
        fetch_ahead(loaded_as, job.x, at, WORD, job.readable);
#pragma GCC unroll 8
        for (size_t i = 0; i < WORD; i += LANES) {
            VINT magnitude = (VINT)((VWORD)WIDE(load)(loaded_as, job.x, at + i, LANES) & ~SIGN);
            magnitude &= magnitude < infinite;
            mask |= WIDE(top_bits)((VWORD)((magnitude > low) & (magnitude < high))) << i;
            below_low -= magnitude < low;
            below_high -= magnitude < high;
            above -= magnitude > high;
        }
        found += gw_list_bits(indices + found, (uint32_t)at, mask);
    }
    if (census) {
        census->from_low += at - job.begin - WIDE(lane_total)(below_low);
        census->from_high += at - job.begin - WIDE(lane_total)(below_high);
        census->above += WIDE(lane_total)(above);
    }
    return found + WIDE(scan_rest)(&job, at, indices + found, census);
}
