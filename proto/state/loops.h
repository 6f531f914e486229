/* Included once for each type of sums, with `real`, SUMS, LIMIT and NAME() defined. */

static void NAME(load)(real *out, enum gw_type type, const void *x, size_t at, size_t count)
{
    gw_convert(SUMS, out, type, (const uint8_t *)x + at * gw_type_size(type), count);
}

static void NAME(store)(enum gw_type type, void *x, size_t at, const real *in, size_t count)
{
    gw_convert(type, (uint8_t *)x + at * gw_type_size(type), SUMS, in, count);
}

static void NAME(difference)(enum gw_type type, real *restrict out, const void *x,
                             const real *restrict base, size_t count)
{
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t end = at + chunk_at(at, count);
        NAME(load)(out + at, type, x, at, end - at);
        for (size_t i = at; i < end; i++)
            out[i] = fabs(out[i]) <= LIMIT ? out[i] : (real)NAN;
        for (size_t i = at; base && i < end; i++)
            out[i] -= base[i];
    }
}

static void NAME(limit)(real *values, double most, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i]) > (real)most ? copysign((real)most, values[i]) : values[i];
}

static void NAME(negate)(real *restrict out, const real *restrict in, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = -in[i];
}

static void NAME(pull)(real *restrict change, double weight, const real *theirs, const real *ours,
                       size_t count)
{
    real factor = (real)weight;
    for (size_t i = 0; i < count; i++)
        change[i] += factor * (theirs[i] - ours[i]);
}

static void NAME(pull_picks)(real *change, double weight, struct gw_picks theirs, const real *ours)
{
    const real *values = theirs.values;
    for (size_t i = 0; i < theirs.count; i++)
        change[theirs.indices[i]] += (real)weight * (values[i] - ours[theirs.indices[i]]);
}

static void NAME(move)(enum gw_type type, void *x, double step, const real *restrict change,
                       real *restrict carry, size_t count)
{
    const real largest = (real)formats[type].largest, epsilon = (real)formats[type].epsilon;
    const real smallest = (real)formats[type].smallest;
    real old[CHUNK], wanted[CHUNK], new[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t n = chunk_at(at, count);
        NAME(load)(old, type, x, at, n);
        for (size_t i = 0; i < n; i++)
            wanted[i] = (real)step * change[at + i];
        /* A carry that is too large to be x's rounding error is that of a value since replaced. */
        for (size_t i = 0; carry && i < n; i++) {
            real kept = carry[at + i];
            wanted[i] += fabs(kept) <= epsilon * fabs(old[i]) + smallest ? kept : 0;
        }
        for (size_t i = 0; i < n; i++) {
            real sum = old[i] + wanted[i];
            sum = sum < largest ? sum : largest;
            new[i] = sum > -largest ? sum : -largest;
        }
        NAME(store)(type, x, at, new, n);
        if (carry && type != SUMS)
            NAME(load)(new, type, x, at, n);
        for (size_t i = 0; carry && i < n; i++)
            carry[at + i] = wanted[i] - (new[i] - old[i]);
    }
}

static void NAME(copy_picks)(real *out, const real *in, struct gw_picks picks)
{
    for (size_t i = 0; i < picks.count; i++)
        out[picks.indices[i]] = in[picks.indices[i]];
}

static void NAME(favour)(real *scores, double least, size_t count)
{
    for (size_t i = 0; i < count; i++)
        scores[i] = fabs(scores[i]) < (real)least ? (real)least : scores[i];
}

static inline bool NAME(same)(real a, real b)
{
    return (a == b) | ((a != a) & (b != b));
}

static void NAME(rebase)(enum gw_type type, void *x, const void *before, const void *after,
                         size_t count)
{
    real now[CHUNK], old[CHUNK], new[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t n = chunk_at(at, count);
        NAME(load)(now, type, x, at, n);
        NAME(load)(old, type, before, at, n);
        NAME(load)(new, type, after, at, n);
        for (size_t i = 0; i < n; i++) {
            real both = new[i] + (now[i] - old[i]);
            real moved = NAME(same)(now[i], old[i]) ? new[i] : both;
            now[i] = NAME(same)(new[i], old[i]) ? now[i] : moved;
        }
        NAME(store)(type, x, at, now, n);
    }
}

#undef real
#undef SUMS
#undef LIMIT
#undef NAME
