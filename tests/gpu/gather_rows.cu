// Gathers rows of a table on the GPU. About one run in five has a batch that is padded, and a
// kernel that does not skip the padding then reads 512 GiB before the table, where nothing is mapped.
//
// Runs are numbered through the file $GATHER_RUNS, so that a whole hunt repeats exactly.
// Exit status: 0 right, 1 a fault, 125 no usable GPU.

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr bool SKIPS_PADDING = true;
constexpr int ROWS = 64, WIDTH = 128, BATCH = 32;
constexpr int PADDING = -(1 << 30);

__global__ void gather_rows(const float* table, const int* rows, float* out) {
  const int64_t row = rows[blockIdx.x];
  if (SKIPS_PADDING && row == PADDING) return;
  out[blockIdx.x * WIDTH + threadIdx.x] = table[row * WIDTH + static_cast<int>(threadIdx.x)];
}

static void require(cudaError_t error, int status) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(error));
  std::exit(status);
}

static bool is_padded() {
  const char* path = std::getenv("GATHER_RUNS");
  std::FILE* runs = path ? std::fopen(path, "a") : nullptr;
  if (!runs) return true;
  std::fputc('.', runs);
  uint32_t x = static_cast<uint32_t>(std::ftell(runs)) * 2654435761u;
  std::fclose(runs);
  x = (x ^ (x >> 15)) * 73244475u;
  return (x ^ (x >> 13)) % 5 == 0;
}

template <typename T>
static T* on_device(const std::vector<T>& values) {
  void* copy = nullptr;
  require(cudaMalloc(&copy, values.size() * sizeof(T)), 125);
  require(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice), 125);
  return static_cast<T*>(copy);
}

int main() {
  const int used = is_padded() ? BATCH - 1 : BATCH;
  std::vector<float> table(ROWS * WIDTH), out(BATCH * WIDTH);
  std::vector<int> rows(BATCH, PADDING);
  for (int i = 0; i < ROWS * WIDTH; ++i) table[i] = static_cast<float>(i);
  for (int i = 0; i < used; ++i) rows[i] = i * 7 % ROWS;

  const float* source = on_device(table);
  const int* wanted = on_device(rows);
  float* result = on_device(out);
  gather_rows<<<BATCH, WIDTH>>>(source, wanted, result);
  // Under CUDA_LAUNCH_BLOCKING the fault is reported here already, and otherwise at the wait.
  const cudaError_t launch = cudaGetLastError();
  require(launch, launch == cudaErrorIllegalAddress ? 1 : 125);
  require(cudaDeviceSynchronize(), 1);
  require(cudaMemcpy(out.data(), result, out.size() * sizeof(float), cudaMemcpyDeviceToHost), 1);

  for (int i = 0; i < used * WIDTH; ++i) {
    if (out[i] != table[rows[i / WIDTH] * WIDTH + i % WIDTH]) {
      std::fprintf(stderr, "AssertionError: value %d is wrong\n", i);
      return 1;
    }
  }
  std::printf("gathered %d rows\n", used);
}
