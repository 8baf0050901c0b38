/* An OpenCL layer that presents PoCL's CPU device as a GPU, and has it run kernels as a GPU does.
 *
 * OpenVINO's GPU plugin takes any device of that type. Its kernels count on three things that a
 * processor does not give by itself: `prelude.cl` supplies two, and `in_lockstep` the third.
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__asm__(".section .rodata\nprelude: .incbin \"prelude.cl\"\n.byte 0\n.text");
extern const char prelude[] __attribute__((visibility("hidden")));

#define POCL_VENDOR 0x10006

static struct _cl_icd_dispatch ours;
static const struct _cl_icd_dispatch *next;

#define ANSWER(type, constant) answer(&(type){constant}, sizeof(type), room, value, size)

static cl_int answer(const void *from, size_t length, size_t room, void *value, size_t *size) {
    if (value && room < length) return CL_INVALID_VALUE;
    if (value) memcpy(value, from, length);
    if (size) *size = length;
    return CL_SUCCESS;
}

static cl_int list_devices(cl_platform_id platform, cl_device_type type, cl_uint room,
                           cl_device_id *devices, cl_uint *count) {
    if (type & CL_DEVICE_TYPE_GPU) type |= CL_DEVICE_TYPE_CPU;
    return next->clGetDeviceIDs(platform, type, room, devices, count);
}

static cl_int describe(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size) {
    char real[8192], told[sizeof real + 16] = "";
    switch (what) {
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_PARTITION_MAX_SUB_DEVICES:
        return ANSWER(cl_uint, 0);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
        return ANSWER(size_t, 256);
    case CL_DEVICE_HALF_FP_CONFIG:
        return ANSWER(cl_device_fp_config, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN | CL_FP_DENORM);
    case CL_DEVICE_VENDOR_ID: /* Whoever made the processor. */
        return ANSWER(cl_uint, POCL_VENDOR);
    case CL_DEVICE_NAME: /* So that nothing can take it for hardware. */
        next->clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof real, real, NULL);
        sprintf(told, "emulated: PoCL %s", real);
        break;
    case CL_DEVICE_EXTENSIONS:
        /* PoCL's subgroups do not run in step, so the kernels that need them come out wrong. */
        next->clGetDeviceInfo(device, what, sizeof real, real, NULL);
        for (char *rest = real, *name; (name = strsep(&rest, " "));)
            if (*name && !strstr(name, "subgroup")) strcat(strcat(told, name), " ");
        strcat(told, "cl_khr_fp16");
        break;
    default:
        return next->clGetDeviceInfo(device, what, room, value, size);
    }
    return answer(told, strlen(told) + 1, room, value, size);
}

/* The end of the block that opens at `brace`, or NULL. */
static const char *end_of(const char *brace) {
    for (int depth = 0; *brace; brace++)
        if ((depth += (*brace == '{') - (*brace == '}')) == 0) return brace + 1;
    return NULL;
}

static int has(const char *from, const char *to, const char *word) {
    return memmem(from, to - from, word, strlen(word)) != NULL;
}

/* Whether the block that opens at `brace` is the body of a `for`. */
static int is_loop(const char *brace) {
    while (isspace(*--brace));
    if (*brace != ')') return 0;
    for (int depth = 0; (depth += (*brace == ')') - (*brace == '(')); brace--);
    while (isspace(*--brace));
    return !strncmp(brace - 2, "for", 3);
}

/* On a GPU the items of a small work group run in lockstep, so a kernel may pass values through
 * local memory with no barrier. A processor runs each item to its end. So in such a kernel, a
 * barrier goes after each of the outermost loops. One that returns early could not take it. */
static void in_lockstep(const char *text, FILE *out) {
    const char *open, *end;
    while ((open = strstr(text, "\nKERNEL")) && (open = strchr(open, '{')) && (end = end_of(open))) {
        int needs = has(open, end, "__local ") && !has(open, end, "barrier") &&
                    !has(open, end, "return");
        for (const char *at = open + 1; needs && (at = memchr(at, '{', end - at));) {
            int loop = is_loop(at);
            at = end_of(at);
            if (!loop) continue;
            fprintf(out, "%.*s barrier(CLK_LOCAL_MEM_FENCE);", (int)(at - text), text);
            text = at;
        }
        fwrite(text, 1, end - text, out);
        text = end;
    }
    fputs(text, out);
}

static cl_program create_program(cl_context context, cl_uint count, const char **parts,
                                 const size_t *lengths, cl_int *error) {
    char *given, *changed;
    size_t length;
    FILE *out = open_memstream(&given, &length);
    for (cl_uint i = 0; i < count; i++)
        fwrite(parts[i], 1, lengths && lengths[i] ? lengths[i] : strlen(parts[i]), out);
    fclose(out);

    out = open_memstream(&changed, &length);
    fputs(prelude, out);
    in_lockstep(given, out);
    fclose(out);
    cl_program program =
        next->clCreateProgramWithSource(context, 1, (const char **)&changed, NULL, error);
    free(given);
    free(changed);
    return program;
}

/* OpenVINO drops the compiler's log. Its first error tells this device's limit from a bad kernel. */
static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *options, void (*notify)(cl_program, void *), void *data) {
    cl_int status = next->clBuildProgram(program, count, devices, options, notify, data);
    if (status != CL_BUILD_PROGRAM_FAILURE) return status;
    cl_device_id device;
    size_t size = 0;
    next->clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof device, &device, NULL);
    next->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    next->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    const char *error = strcasestr(log, "error") ?: log;
    fprintf(stderr, "\nemulated device: %.*s\n", (int)strcspn(error, "\n"), error);
    free(log);
    return status;
}

/* A kernel that needs subgroups may compute wrongly here through no fault of its own. */
static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits,
                     const cl_event *events, cl_event *event) {
    char attributes[1024] = "";
    next->clGetKernelInfo(kernel, CL_KERNEL_ATTRIBUTES, sizeof attributes, attributes, NULL);
    if (strstr(attributes, "work_group_size_hint(7919"))
        fputs("\nthe emulated GPU ran a kernel that needs subgroups\n", stderr);
    return next->clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, waits, events,
                                        event);
}

/* In an out-of-order queue, PoCL now and then runs a kernel ahead of a barrier. Running the
 * commands in their order is one of the things that such a queue may do. */
static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties flags, cl_int *error) {
    flags &= ~CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    return next->clCreateCommandQueue(context, device, flags, error);
}

static cl_command_queue create_queue_with(cl_context context, cl_device_id device,
                                          const cl_queue_properties *given, cl_int *error) {
    cl_command_queue_properties flags = 0;
    for (; given && *given; given += 2)
        if (*given == CL_QUEUE_PROPERTIES) flags = given[1];
    return create_queue(context, device, flags, error);
}

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void *value, size_t *size) {
    if (what != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    return ANSWER(cl_layer_api_version, CL_LAYER_API_VERSION_100);
}

cl_int clInitLayer(cl_uint below_count, const struct _cl_icd_dispatch *below, cl_uint *count,
                   const struct _cl_icd_dispatch **table) {
    next = below;
    ours.clGetDeviceIDs = list_devices;
    ours.clGetDeviceInfo = describe;
    ours.clCreateProgramWithSource = create_program;
    ours.clBuildProgram = build_program;
    ours.clEnqueueNDRangeKernel = launch;
    ours.clCreateCommandQueue = create_queue;
    ours.clCreateCommandQueueWithProperties = create_queue_with;
    *count = sizeof ours / sizeof(void *);
    *table = &ours;
    return CL_SUCCESS;
}
