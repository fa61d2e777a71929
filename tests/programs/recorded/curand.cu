// cuRAND's host generators: statuses, and what is true of the numbers whichever they are.
#include <curand.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "show.h"

const int COUNT = 100000;
curandGenerator_t g;
void *d;

template <class E> std::vector<E> fetched(int count = COUNT) {
  std::vector<E> host(count);
  QUIET(cudaMemcpy(host.data(), d, count * sizeof(E), cudaMemcpyDeviceToHost));
  return host;
}

// The tolerance is many standard errors wide, so that any good generator passes.
template <class E> bool has_moments(const std::vector<E> &values, double mean, double deviation) {
  double sum = 0, squares = 0;
  for (E value : values) sum += value, squares += (value - mean) * (value - mean);
  return fabs(sum / COUNT - mean) < 0.03 * deviation && fabs(sqrt(squares / COUNT) - deviation) < 0.03 * deviation;
}

template <class E> bool is_uniform(const std::vector<E> &values) {
  auto ends = std::minmax_element(values.begin(), values.end());
  return *ends.first > 0 && *ends.second <= 1 && has_moments(values, 0.5, sqrt(1 / 12.0));
}

template <class E> std::vector<E> logarithms(std::vector<E> values) {
  for (E &value : values) value = log(value);
  return values;
}

std::vector<unsigned> next(int count) {
  curandGenerate(g, (unsigned *)d, count);
  return fetched<unsigned>(count);
}

void restart(unsigned long long seed, unsigned long long offset = 0) {
  curandDestroyGenerator(g);
  curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT);
  curandSetPseudoRandomGeneratorSeed(g, seed);
  curandSetGeneratorOffset(g, offset);
}

void distributions() {
  VALUE(curandGenerate(g, (unsigned *)d, COUNT));
  VALUE(has_moments(fetched<unsigned>(), pow(2, 31), pow(2, 32) / sqrt(12)));
  VALUE(curandGenerateUniform(g, (float *)d, COUNT));
  VALUE(is_uniform(fetched<float>()));
  VALUE(curandGenerateUniformDouble(g, (double *)d, COUNT));
  VALUE(is_uniform(fetched<double>()));
  VALUE(curandGenerateNormal(g, (float *)d, COUNT, 3, 2));
  VALUE(has_moments(fetched<float>(), 3, 2));
  VALUE(curandGenerateNormalDouble(g, (double *)d, COUNT, -1, 5));
  VALUE(has_moments(fetched<double>(), -1, 5));
  VALUE(curandGenerateLogNormal(g, (float *)d, COUNT, 1, 0.5));
  VALUE(has_moments(logarithms(fetched<float>()), 1, 0.5));
  VALUE(curandGenerateLogNormalDouble(g, (double *)d, COUNT, 2, 3));
  VALUE(has_moments(logarithms(fetched<double>()), 2, 3));
  VALUE(curandGeneratePoisson(g, (unsigned *)d, COUNT, 4));
  VALUE(has_moments(fetched<unsigned>(), 4, 2));
  VALUE(curandGeneratePoisson(g, (unsigned *)d, COUNT, 1e6));  // Too large a mean, so the array stays as it was.
  VALUE(has_moments(fetched<unsigned>(), 1e6, 1e3));
  VALUE(curandGeneratePoisson(g, (unsigned *)d, 4, 0));
  VALUE(curandGeneratePoisson(g, (unsigned *)d, 4, -1));
  VALUE(curandGenerateUniform(g, (float *)d, 0));
}

void sequences() {
  restart(7);
  std::vector<unsigned> first = next(16);
  VALUE(next(16) == first);
  restart(8);
  VALUE(next(16) == first);
  restart(7);
  VALUE(next(5) == std::vector<unsigned>(first.begin(), first.begin() + 5));
  VALUE(next(11) == std::vector<unsigned>(first.begin() + 5, first.end()));
  VALUE(curandSetPseudoRandomGeneratorSeed(g, 7));
  VALUE(next(16) == first);
  VALUE(curandSetGeneratorOffset(g, 0));
  VALUE(next(16) == first);
  restart(7, 3);
  VALUE(next(13) == std::vector<unsigned>(first.begin() + 3, first.end()));
  VALUE(curandSetPseudoRandomGeneratorSeed(g, 7));
  VALUE(next(13) == std::vector<unsigned>(first.begin() + 3, first.end()));

  curandGenerator_t on_host;
  std::vector<unsigned> host(16);
  VALUE(curandCreateGeneratorHost(&on_host, CURAND_RNG_PSEUDO_DEFAULT));
  VALUE(curandSetPseudoRandomGeneratorSeed(on_host, 7));
  VALUE(curandGenerate(on_host, host.data(), 16));
  VALUE(host == first);
  VALUE(curandDestroyGenerator(on_host));

  cudaStream_t stream;
  QUIET(cudaStreamCreate(&stream));
  restart(7);
  VALUE(curandSetStream(g, stream));
  VALUE(curandGenerateSeeds(g));
  VALUE(next(16) == first);
}

void each_type() {
  for (int type : {100, 101, 121, 141, 142, 161}) {
    curandGenerator_t one;
    printf("type %d: create %d", type, curandCreateGenerator(&one, curandRngType_t(type)));
    printf(", offset %d", curandSetGeneratorOffset(one, 4));
    printf(", dimensions %d", curandSetQuasiRandomGeneratorDimensions(one, 2));
    printf(", 64 bits %d", curandGenerateLongLong(one, (unsigned long long *)d, 4));
    printf(", 3 uniform %d", curandGenerateUniform(one, (float *)d, 3));
    printf(", 3 normal %d", curandGenerateNormal(one, (float *)d, 3, 0, 1));
    printf(", 3 log-normal %d", curandGenerateLogNormalDouble(one, (double *)d, 3, 0, 1));
    printf(", orderings");
    for (int order : {99, 100, 101, 102, 103, 104, 201}) printf(" %d", curandSetGeneratorOrdering(one, curandOrdering_t(order)));
    printf(", destroy %d\n", curandDestroyGenerator(one));
  }
}

int main() {
  int version;
  VALUE(curandGetVersion(&version));
  VALUE(version == CURAND_VERSION);
  VALUE(curandGetProperty(MAJOR_VERSION, &version));
  VALUE(version);
  VALUE(curandGetProperty(libraryPropertyType(3), &version));
  QUIET(cudaMalloc(&d, COUNT * sizeof(double)));
  VALUE(curandCreateGenerator(&g, curandRngType_t(55)));
  VALUE(curandGenerateUniform(nullptr, (float *)d, 4));
  VALUE(curandSetPseudoRandomGeneratorSeed(nullptr, 1));
  VALUE(curandDestroyGenerator(nullptr));
  VALUE(curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT));
  distributions();
  sequences();
  each_type();
  VALUE(curandDestroyGenerator(g));
  SHOW(cudaGetLastError());
  QUIET(cudaFree(d));
}
