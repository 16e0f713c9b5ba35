/* A stand-in for NVIDIA's management library, so that the real Python bindings are exercised.
 * GPU 0 is an L4 with two uncorrected errors. GPU 1 is an A100 in MIG mode, with slices in slots
 * 0 and 2. With FAKE_NVML=lost GPU 1 is off the bus; with FAKE_NVML=unloaded there is no driver. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15 };
enum { L4 = 1, A100 = 2, FIRST_SLICE = 3 }; /* the handles */
typedef unsigned long long u64;

static int is(const char *mode) { return getenv("FAKE_NVML") && !strcmp(getenv("FAKE_NVML"), mode); }

int nvmlInitWithFlags(unsigned flags) { return is("unloaded") ? NO_DRIVER : OK; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "580.82.07"); return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return OK; }
int nvmlDeviceGetMaxMigDeviceCount(long gpu, unsigned *count) { *count = 7; return OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) {
    *gpu = L4 + index;
    return *gpu == A100 && is("lost") ? LOST : OK;
}

int nvmlDeviceGetMigMode(long gpu, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return gpu == A100 ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetMigDeviceHandleByIndex(long gpu, unsigned slot, long *slice) {
    *slice = FIRST_SLICE + slot;
    return slot == 0 || slot == 2 ? OK : NOT_FOUND;
}

int nvmlDeviceGetUUID(long gpu, char *text, unsigned size) {
    snprintf(text, size, "%s-%08ld", gpu < FIRST_SLICE ? "GPU" : "MIG", gpu);
    return OK;
}

int nvmlDeviceGetName(long gpu, char *text, unsigned size) {
    strcpy(text, gpu == L4 ? "NVIDIA L4" : "NVIDIA A100-SXM4-80GB");
    if (gpu >= FIRST_SLICE) strcat(text, " MIG 1g.10gb");
    return OK;
}

int nvmlDeviceGetCudaComputeCapability(long gpu, int *major, int *minor) {
    *major = 8;
    *minor = gpu == L4 ? 9 : 0;
    return OK;
}

int nvmlDeviceGetMemoryInfo(long gpu, u64 *total_free_used) {
    total_free_used[0] = (gpu == L4 ? 23034ULL : 9728ULL) << 20;
    total_free_used[2] = 470ULL << 20;
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return gpu == A100 ? NO_PERMISSION : OK;
}

int nvmlDeviceGetTotalEccErrors(long gpu, int uncorrected, int aggregate, u64 *count) {
    *count = uncorrected && !aggregate ? 2 : 99;
    return gpu == L4 ? OK : NOT_SUPPORTED;
}
