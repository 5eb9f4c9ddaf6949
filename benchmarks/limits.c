// Loops that reach one core's limits. machine.py builds them for the host, one call a thread.
#include <stddef.h>

#if defined(__AVX512F__)
enum { kLanes = 16 };
#elif defined(__AVX__)
enum { kLanes = 8 };
#else
enum { kLanes = 4 };
#endif
enum { kChains = 12 };  // more independent sums than the FMA units' latency times their number

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

static volatile Vector sink;

// Returns the number of floating-point operations done.
double multiply_add(size_t repeats) {
  const Vector factor = sink;
  Vector sums[kChains];
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = sink;
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
#pragma GCC unroll kChains
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = sums[chain] * factor + factor;
  }
  for (int chain = 0; chain < kChains; ++chain) sink = sums[chain];
  return 2.0 * kLanes * kChains * (double)repeats;
}

// Reads in several streams, as one alone leaves the prefetchers idle. Returns the bytes read.
double read_memory(const Vector* data, size_t bytes, size_t repeats) {
  enum { kStreams = 8 };
  const size_t length = bytes / sizeof(Vector) / kStreams;
  Vector sums[kStreams] = {0};
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    for (size_t index = 0; index < length; ++index) {
#pragma GCC unroll kStreams
      for (size_t stream = 0; stream < kStreams; ++stream) {
        sums[stream] += data[stream * length + index];
      }
    }
  }
  for (int stream = 0; stream < kStreams; ++stream) sink = sums[stream];
  return (double)(length * kStreams * sizeof(Vector) * repeats);
}
