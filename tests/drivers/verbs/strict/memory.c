/* Protection domains, keys and forks. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/drivers/verbs/strict/objects.h"

/* A key holds its place in the table, whether it is remote, and a count that is never reused. */
enum {
    REMOTE_KEY = STRICT_MRS_MAX,
    NEXT_KEY = 2 * STRICT_MRS_MAX,
};

static atomic_bool hides_from_children;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    if (!strict_host.old_kernel)
        return IBV_FORK_UNNEEDED;
    return hides_from_children ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
    if (!hides_from_children && strict_host.locked)
        return EINVAL;
    hides_from_children = true;
    return 0;
}

/* On the whole pages that the range touches. Fails if one is not mapped. */
static bool advise(void *start, size_t bytes, int old_kernel_advice)
{
    size_t skew = (uintptr_t)start % (size_t)getpagesize();
    int advice = ibv_is_fork_initialized() == IBV_FORK_ENABLED ? old_kernel_advice : MADV_NORMAL;
    return madvise((uint8_t *)start - skew, bytes + skew, advice) == 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = strict_allocate(1, sizeof *pd);
    pd->context = context;
    strict_lock(context)->objects++;
    strict_unlock(strict_of(context));
    return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    struct strict_context *context = strict_lock(pd->context);
    for (size_t i = 0; i < STRICT_MRS_MAX; i++)
        strict_demand(!context->mrs[i] || context->mrs[i]->mr.pd != pd,
                      "a protection domain was freed before its memory");
    STRICT_EACH_QP (qp, context) {
        strict_demand(qp->qp.pd != pd, "a protection domain was freed before its queue pairs");
    }
    context->objects--;
    strict_unlock(context);
    free(pd);
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    if (length == 0 || iova != (uintptr_t)addr ||
        ((access & IBV_ACCESS_REMOTE_WRITE) && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return strict_refuse(EINVAL);
    if (strict_host.locked_max && strict_host.locked + length > strict_host.locked_max)
        return strict_refuse(ENOMEM);
    if (!advise(addr, length, MADV_DONTFORK))
        return strict_refuse(EFAULT);
    strict_host.locked += length;

    struct strict_mr *mr = strict_allocate(1, sizeof *mr);
    struct strict_context *context = strict_lock(pd->context);
    uint32_t place = 0;
    while (context->mrs[place])
        strict_demand(++place < STRICT_MRS_MAX, "the device has no more keys");
    uint32_t key = ++context->registrations * NEXT_KEY + place;
    *mr = (struct strict_mr){{pd->context, pd, addr, length, 0, key, key | REMOTE_KEY}, access};
    context->mrs[place] = mr;
    strict_unlock(context);
    return &mr->mr;
}

#undef ibv_reg_mr
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

static bool uses_key(const struct strict_qp *qp, uint32_t lkey)
{
    bool used = false;
    for (uint64_t i = qp->rq.polled; i < qp->rq.posted; i++)
        used |= qp->receives[i % qp->rq.size].part.lkey == lkey;
    for (uint64_t i = qp->sq.polled; i < qp->sq.posted; i++) {
        const struct strict_send *send = &qp->sends[i % qp->sq.size];
        for (int part = 0; part < send->request.num_sge; part++)
            used |= send->parts[part].lkey == lkey;
    }
    return used;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    struct strict_context *context = strict_lock(mr->context);
    STRICT_EACH_QP (qp, context) {
        strict_demand(qp->state == IBV_QPS_ERR || !uses_key(qp, mr->lkey),
                      "memory was deregistered before the completion of a request that uses it");
    }
    context->mrs[mr->lkey % STRICT_MRS_MAX] = NULL;
    strict_unlock(context);
    advise(mr->addr, mr->length, MADV_DOFORK);
    strict_host.locked -= mr->length;
    free(mr);
    return 0;
}

uint8_t *strict_reach(const struct strict_qp *qp, struct ibv_sge range, unsigned access)
{
    const struct strict_mr *found = strict_of(qp->qp.context)->mrs[range.lkey % STRICT_MRS_MAX];
    if (!found || found->mr.pd != qp->qp.pd || (found->access & access) != access ||
        range.lkey != (access & IBV_ACCESS_REMOTE_WRITE ? found->mr.rkey : found->mr.lkey))
        return NULL;
    uint64_t offset = range.addr - (uintptr_t)found->mr.addr;
    if (offset > found->mr.length || range.length > found->mr.length - offset)
        return NULL;
    return (uint8_t *)(uintptr_t)range.addr;
}

uint64_t strict_checksum(const struct strict_qp *qp, const struct strict_send *send)
{
    uint64_t sum = 0, word;
    for (int part = 0; part < send->request.num_sge; part++) {
        const uint8_t *data = strict_reach(qp, send->parts[part], 0);
        size_t bytes = data ? send->parts[part].length : 0, i = 0;
        for (; i + sizeof word <= bytes; i += sizeof word) {
            memcpy(&word, data + i, sizeof word);
            sum = 3 * sum + word;
        }
        for (; i < bytes; i++)
            sum = 3 * sum + data[i];
    }
    return sum;
}

void strict_complement(uint8_t *to, const uint8_t *from, size_t bytes)
{
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= bytes; i += sizeof word) {
        memcpy(&word, from + i, sizeof word);
        word = ~word;
        memcpy(to + i, &word, sizeof word);
    }
    for (; i < bytes; i++)
        to[i] = ~from[i];
}

void strict_hide(struct strict_hidden *hidden, struct ibv_sge range)
{
    struct ibv_sge *end = hidden->ranges + hidden->count;
    for (const struct ibv_sge *other = hidden->ranges; other < end; other++)
        strict_demand(range.addr >= other->addr + other->length ||
                          other->addr >= range.addr + range.length,
                      "two writes in flight overlap, and either could land last");
    if (hidden->count && end[-1].lkey == range.lkey &&
        end[-1].addr + end[-1].length == range.addr) {
        end[-1].length += range.length;
        return;
    }
    strict_demand(hidden->count++ < STRICT_RANGES_MAX, "the provider cannot track so many writes");
    *end = range;
}

void strict_reveal(const struct strict_qp *qp, struct strict_hidden *hidden, unsigned access)
{
    while (hidden->count) {
        struct ibv_sge range = hidden->ranges[--hidden->count];
        uint8_t *data = strict_reach(qp, range, access);
        if (data)
            strict_complement(data, data, range.length);
    }
}
