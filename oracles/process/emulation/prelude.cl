/* Goes before every program that the emulated OpenCL device compiles. */

#pragma clang diagnostic ignored "-Wtypedef-redefinition"
#define SF_WIDTHS(make, ...) \
    make(2, __VA_ARGS__) make(3, __VA_ARGS__) make(4, __VA_ARGS__) make(8, __VA_ARGS__) \
    make(16, __VA_ARGS__)
#define SF_FUNCTION static __attribute__((overloadable))

/* This build of PoCL has no float16, though its compiler does. `begin` declares the extension. */
#pragma OPENCL EXTENSION cl_khr_fp16 : begin
#pragma OPENCL EXTENSION cl_khr_fp16 : end
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define cl_khr_fp16 1
#define HALF_MAX 0x1.ffcp15h
#define HALF_MIN 0x1.0p-14h
#define HALF_EPSILON 0x1.0p-10h

/* The device says that it has no subgroups, and some kernels are chosen all the same. They get an
 * attribute that `layer.c` can read back. */
#undef cl_intel_required_subgroup_size
#define cl_intel_required_subgroup_size 1
#define intel_reqd_sub_group_size(n) intel_reqd_sub_group_size(n), work_group_size_hint(7919, 1, 1)

/* A GPU reads a vector from wherever one of its elements may lie. A processor would trap. */
#define SF_LOOSE(n, type) \
    typedef type type##n __attribute__((ext_vector_type(n), aligned(sizeof(type))));
SF_WIDTHS(SF_LOOSE, half) SF_WIDTHS(SF_LOOSE, float)
SF_WIDTHS(SF_LOOSE, int) SF_WIDTHS(SF_LOOSE, uint) SF_WIDTHS(SF_LOOSE, long)

/* The built-in functions that move and convert float16. Arithmetic is done in float32. */
#define as_half(x) __builtin_astype(x, half)
#define SF_CAST(n, to, from) \
    SF_FUNCTION to##n convert_##to##n(from##n x) { return __builtin_convertvector(x, to##n); }
#define SF_CASTS(to, from) \
    SF_FUNCTION to convert_##to(from x) { return (to)x; } SF_WIDTHS(SF_CAST, to, from)
SF_CASTS(half, half) SF_CASTS(half, float) SF_CASTS(half, int) SF_CASTS(half, long)
SF_CASTS(half, char) SF_CASTS(half, uchar)
SF_CASTS(float, half) SF_CASTS(int, half) SF_CASTS(long, half)
#define SF_MOVES(n, space) \
    SF_FUNCTION half##n vload##n(size_t at, const space half *p) { \
        return __builtin_astype(vload##n(at, (const space ushort *)p), half##n); } \
    SF_FUNCTION void vstore##n(half##n x, size_t at, space half *p) { \
        vstore##n(__builtin_astype(x, ushort##n), at, (space ushort *)p); }
SF_WIDTHS(SF_MOVES, __global) SF_WIDTHS(SF_MOVES, __local) SF_WIDTHS(SF_MOVES, __private)
