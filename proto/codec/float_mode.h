/*
 * Kernels run on the caller's threads, which may flush denormals, round another way or trap. The
 * bits must not depend on which thread mixed a shard, so each call runs in the IEEE default mode.
 * Reading the mode is cheap; it is written only if it differs.
 */
#ifndef GW_PROTO_CODEC_FLOAT_MODE_H
#define GW_PROTO_CODEC_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

enum {
    GW_FLOAT_MODE_DEFAULT = 0x1f80,
    GW_FLOAT_MODE_CONTROLS = 0xffc0, /* MXCSR without its sticky flags */
};

static inline uint64_t gw_float_mode_read(void)
{
    return __builtin_ia32_stmxcsr();
}

static inline void gw_float_mode_write(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

#elif defined(__aarch64__)

enum {
    GW_FLOAT_MODE_DEFAULT = 0,
    GW_FLOAT_MODE_CONTROLS = 0x7ffffff,
};

static inline uint64_t gw_float_mode_read(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void gw_float_mode_write(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else /* The thread's own mode applies. */

enum {
    GW_FLOAT_MODE_DEFAULT = 0,
    GW_FLOAT_MODE_CONTROLS = 0,
};

static inline uint64_t gw_float_mode_read(void)
{
    return GW_FLOAT_MODE_DEFAULT;
}

static inline void gw_float_mode_write(uint64_t mode)
{
    (void)mode;
}

#endif

/* Returns the caller's mode, for gw_float_mode_leave(). */
static inline uint64_t gw_float_mode_enter(void)
{
    uint64_t mode = gw_float_mode_read();
    if ((mode & GW_FLOAT_MODE_CONTROLS) != GW_FLOAT_MODE_DEFAULT)
        gw_float_mode_write(GW_FLOAT_MODE_DEFAULT);
    return mode;
}

static inline void gw_float_mode_leave(uint64_t mode)
{
    if ((mode & GW_FLOAT_MODE_CONTROLS) != GW_FLOAT_MODE_DEFAULT)
        gw_float_mode_write(mode);
}

#endif
