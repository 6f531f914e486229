/* Reductions. body.h includes this once for each width of sums; steps are as in mix.h. */

/* Negating floats, or inverting integers, reverses their order: a maximum is a mirrored minimum. */
INLINE VREAL WIDE(mirror)(const struct gw_reduce_job *job, VREAL v)
{
    if (job->reduction != GW_REDUCE_MAX)
        return v;
    return gw_type_is_float(job->type) ? -v : (VREAL) ~(VWORD)v;
}

INLINE VREAL WIDE(combine)(enum gw_type type, bool adding, VREAL a, VREAL b)
{
    if (!gw_type_is_float(type)) {
        return adding ? (VREAL)((VWORD)a + (VWORD)b)
                      : (VREAL)blend((vu32)((VINT)a < (VINT)b), (vu32)a, (vu32)b);
    }
    /* The two orders differ only for a NaN or two zeros, where the union is a NaN or -0. */
    return adding ? a + b : (VREAL)((VWORD)WIDE(lesser)(a, b) | (VWORD)WIDE(lesser)(b, a));
}

INLINE VREAL WIDE(divide)(VREAL sum, size_t divisor)
{
    /* The reciprocal of a power of two is exact, so the faster product has the same bits. */
    if ((divisor & (divisor - 1)) == 0)
        return sum * (1 / (REAL)divisor);
    return sum / (REAL)divisor;
}

INLINE void WIDE(reduce_step)(const struct gw_reduce_job *job, size_t at, size_t vectors, size_t n)
{
    const bool adding = job->reduction == GW_REDUCE_SUM || job->reduction == GW_REDUCE_MEAN;
    VREAL result[UNROLL];
    for (size_t k = 0; k < vectors; k++)
        result[k] = WIDE(mirror)(job, WIDE(load)(job->type, job->inputs[0], at + k * n, n));
    for (size_t j = 1; j < job->input_count; j++) {
        for (size_t k = 0; k < vectors; k++) {
            VREAL next = WIDE(mirror)(job, WIDE(load)(job->type, job->inputs[j], at + k * n, n));
            result[k] = WIDE(combine)(job->type, adding, result[k], next);
        }
    }
    for (size_t k = 0; k < vectors; k++) {
        VREAL v = WIDE(mirror)(job, result[k]);
        if (gw_type_is_float(job->type)) {
            if (job->reduction == GW_REDUCE_MEAN)
                v = WIDE(divide)(v, job->input_count);
            v = WIDE(standard_nan)(v);
        }
        WIDE(store)(job->type, job->out, at + k * n, n, v);
    }
}

/* The main loop, for one reduction. Returns how far it came. */
INLINE size_t WIDE(reduce_bulk)(struct gw_reduce_job job, enum gw_reduction reduction)
{
    job.reduction = reduction;
    size_t at = 0;
    for (; at + STEP <= job.count; at += STEP) {
        for (size_t j = 0; j < job.input_count; j++)
            fetch_ahead(job.type, job.inputs[j], at, STEP, job.count);
        WIDE(reduce_step)(&job, at, UNROLL, LANES);
    }
    return at;
}

INLINE void WIDE(reduce)(const struct gw_reduce_job *any, enum gw_type type)
{
    struct gw_reduce_job job = *any;
    job.type = type;
    size_t at;
    if (job.reduction == GW_REDUCE_MIN)
        at = WIDE(reduce_bulk)(job, GW_REDUCE_MIN);
    else if (job.reduction == GW_REDUCE_MAX)
        at = WIDE(reduce_bulk)(job, GW_REDUCE_MAX);
    else if (job.reduction == GW_REDUCE_MEAN && gw_type_is_float(type))
        at = WIDE(reduce_bulk)(job, GW_REDUCE_MEAN);
    else
        at = WIDE(reduce_bulk)(job, GW_REDUCE_SUM);
    for (; at + LANES <= job.count; at += LANES)
        WIDE(reduce_step)(&job, at, 1, LANES);
    if (at < job.count)
        WIDE(reduce_step)(&job, at, 1, job.count - at);
}
