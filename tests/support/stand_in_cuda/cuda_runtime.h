// Stands in for CUDA's runtime: a kernel's threads run in turn on the host, and a bad access is a
// real segmentation fault. The messages are the runtime's and the driver's own.

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/resource.h>

#define __global__
enum cudaError_t { cudaSuccess = 0, cudaErrorIllegalAddress = 700 };
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2 };

static struct { unsigned x; } blockIdx, threadIdx;
static cudaError_t sticky = cudaSuccess;
static sigjmp_buf on_fault;

inline const char* cudaGetErrorString(cudaError_t) {
  return "an illegal memory access was encountered";
}
inline cudaError_t cudaDeviceSynchronize() { return sticky; }
inline cudaError_t cudaGetLastError() {
  return std::getenv("CUDA_LAUNCH_BLOCKING") ? sticky : cudaSuccess;
}
inline cudaError_t cudaMalloc(void** to, size_t size) {
  *to = std::malloc(size);
  return sticky;
}
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  std::memcpy(to, from, size);
  return sticky;
}

inline void dump_core(const char* kernel) {
  const char* path = std::getenv("CUDA_COREDUMP_FILE");
  std::fprintf(stderr,
      "[06:43:15.209195] coredump: Detected an exception of type "
      "CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS (14)\n"
      "[06:43:15.209202] coredump:   - Device: 0\n"
      "[06:43:15.209477] coredump: Stack trace (lane masks: active 0xFFFFFFFF, valid 0xFFFFFFFF):\n"
      "[06:43:15.209486] coredump:   #0\t0x7462c3bac620\t_Z%zu%sPKfPKiPf\n"
      "[06:43:15.806153] coredump: Writing ELF file to %s\n",
      std::strlen(kernel), kernel, path);
  if (std::FILE* dump = std::fopen(path, "w")) {
    std::fputs("\177ELF", dump);
    std::fclose(dump);
  }
  const rlimit none = {0, 0};
  setrlimit(RLIMIT_CORE, &none);
  std::abort();
}

template <typename Kernel, typename... Arguments>
void launch(const char* name, Kernel kernel, unsigned blocks, unsigned threads, Arguments... given) {
  std::signal(SIGSEGV, [](int) { siglongjmp(on_fault, 1); });
  if (sigsetjmp(on_fault, 1)) {
    sticky = cudaErrorIllegalAddress;
    if (std::getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION")) dump_core(name);
    return;
  }
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel(given...);
}
