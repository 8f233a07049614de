/* A CANN runtime whose devices are host memory. It does no arithmetic: see __init__.py for its switches. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    BAD_DEVICE = 107001, NO_CONTEXT = 107002, BAD_PARAMETER = 161002, OUT_OF_MEMORY = 207001,
    NO_KERNEL = 500002, AI_CORE_FAULT = 507015,
};
enum { MOST_DEVICES = 64, ALIGNMENT = 512 };

/* Read and written through ctypes. */
int pretend_faults[MOST_DEVICES]; /* What a synchronise of each device returns. */
int pretend_rehearsal;            /* While set, a launch succeeds and does nothing. */
int pretend_failed_launches;
int pretend_cube_math_type = -1;  /* What the last aclnnMm was given. */
char pretend_refusal[512];        /* While not empty, aclnnMm rejects its arguments with this message. */

static __thread int current_device = -1;
static int contexts[MOST_DEVICES];
static size_t used[MOST_DEVICES];
static int64_t options[16];

static long long setting(const char *name, long long otherwise) {
    const char *text = getenv(name);
    return text ? atoll(text) : otherwise;
}

static int read_numbers(const char *text, int *numbers) {
    int count = 0;
    for (char *end; text && count < MOST_DEVICES; text = end + (*end == ',')) {
        numbers[count] = strtol(text, &end, 10);
        if (end == text) break;
        count++;
    }
    return count;
}

/* Devices */

static int visible_cards(int *cards) {
    const char *chosen = getenv("ASCEND_RT_VISIBLE_DEVICES");
    int installed = setting("PRETEND_DEVICES", 1), listed = chosen ? read_numbers(chosen, cards) : MOST_DEVICES, count = 0;
    for (; count < listed; count++) {
        if (!chosen) cards[count] = count;
        if (cards[count] >= installed) break;
    }
    return count;
}

static int device(void) { return current_device < 0 ? 0 : current_device; }

static int fault(void) {
    int cards[MOST_DEVICES], broken[MOST_DEVICES];
    visible_cards(cards);
    for (int i = read_numbers(getenv("PRETEND_BROKEN"), broken); i--;)
        if (broken[i] == cards[device()]) return AI_CORE_FAULT;
    return pretend_faults[device()];
}

const char *aclrtGetSocName(void) { const char *name = getenv("PRETEND_SOC"); return name ? name : "Ascend910B3"; }
const char *aclGetRecentErrMsg(void) { return pretend_refusal; }
int aclrtGetDeviceCount(uint32_t *count) { int cards[MOST_DEVICES]; *count = visible_cards(cards); return 0; }
int aclrtGetDevice(int *index) { if (current_device < 0) return NO_CONTEXT; *index = current_device; return 0; }
int aclrtGetCurrentContext(int **context) { *context = &contexts[device()]; return 0; }
int aclrtSetCurrentContext(int *context) { current_device = context - contexts; return 0; }
int aclGetDeviceCapability(int index, int kind, int64_t *value) { *value = 20; return 0; }

int aclrtSetDevice(int index) {
    int cards[MOST_DEVICES];
    if (index < 0 || index >= visible_cards(cards)) return BAD_DEVICE;
    current_device = index;
    return 0;
}

/* Memory */

typedef struct { size_t size; int device; } Header;

static size_t capacity(void) { return setting("PRETEND_MEMORY", 8LL << 30); }

int aclrtMallocHost(void **memory, size_t size) { return posix_memalign(memory, ALIGNMENT, size + 1) ? OUT_OF_MEMORY : 0; }
int aclrtFreeHost(void *memory) { free(memory); return 0; }

int aclrtMalloc(void **memory, size_t size, int policy) {
    Header *header;
    if (used[device()] + size > capacity() || aclrtMallocHost((void **)&header, ALIGNMENT + size)) return OUT_OF_MEMORY;
    *header = (Header){size, device()};
    __sync_fetch_and_add(&used[device()], size);
    *memory = (char *)header + ALIGNMENT;
    return 0;
}

int aclrtFree(char *memory) {
    Header *header = (Header *)(memory - ALIGNMENT);
    __sync_fetch_and_sub(&used[header->device], header->size);
    return aclrtFreeHost(header);
}

int aclrtMallocAlign32(void **memory, size_t size, int policy) { return aclrtMalloc(memory, size, policy); }
int aclrtMemcpy(void *to, size_t room, const void *from, size_t size) { memmove(to, from, size); return 0; }
int aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size) { return aclrtMemcpy(to, room, from, size); }
int aclrtMemset(void *to, size_t room, int value, size_t size) { memset(to, value, size); return 0; }
int aclrtGetMemInfo(int kind, size_t *unused, size_t *total) { *total = capacity(); *unused = *total - used[device()]; return 0; }

/* Streams and events. An event holds the time of its recording, in milliseconds. */

static int new_handle(void **handle) { *handle = calloc(1, sizeof(double)); return 0; }

int aclrtCreateStream(void **stream) { return new_handle(stream); }
int aclrtCreateStreamWithConfig(void **stream) { return new_handle(stream); }
int aclrtCreateEventWithFlag(void **event) { return new_handle(event); }
int aclrtCreateEventExWithFlag(void **event) { return new_handle(event); }
int aclrtQueryEventStatus(void *event, int *done) { *done = 1; return 0; }
int aclrtEventElapsedTime(float *elapsed, double *start, double *end) { *elapsed = *end - *start; return 0; }
int aclrtSynchronizeDevice(void) { return fault(); }
int aclrtSynchronizeDeviceWithTimeout(void) { return fault(); }
int aclrtSynchronizeStream(void) { return fault(); }
int aclrtSynchronizeStreamWithTimeout(void) { return fault(); }

int aclrtRecordEvent(double *event) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *event = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    return 0;
}

/* Kernels. A launch fails, so that an operator which nothing computed is noticed. */

typedef struct { void *memory; size_t size; } DataBuffer;

int pretend_launch(void) {
    if (pretend_rehearsal) return 0;
    pretend_failed_launches++;
    return NO_KERNEL;
}

DataBuffer *aclCreateDataBuffer(void *memory, size_t size) {
    DataBuffer *buffer = malloc(sizeof *buffer);
    *buffer = (DataBuffer){memory, size};
    return buffer;
}

int aclDestroyDataBuffer(DataBuffer *buffer) { free(buffer); return 0; }

int aclopCompileAndExecute(const char *op, int inputs, void *input_types, DataBuffer **in, int outputs, void *output_types, DataBuffer **out) {
    if (strcmp(op, "Identity") || !setting("PRETEND_FORMATS", 0)) return pretend_launch();
    /* A format cast. Only the label and the padding change: the elements stay in row-major order. */
    return aclrtMemcpy(out[0]->memory, 0, in[0]->memory, in[0]->size < out[0]->size ? in[0]->size : out[0]->size);
}

int pretend_prepare_mm(void *left, void *right, void *out, int8_t cube_math_type) {
    pretend_cube_math_type = cube_math_type;
    return *pretend_refusal ? BAD_PARAMETER : 0;
}

/* Options */

size_t aclGetCompileoptSize(int option) { return 16; }
int aclGetCompileopt(int option, char *value, size_t room) { strcpy(value, "disable"); return 0; }
int aclrtGetSysParamOpt(int option, int64_t *value) { *value = options[option & 15]; return 0; }
int aclrtSetSysParamOpt(int option, int64_t value) { options[option & 15] = value; return 0; }
