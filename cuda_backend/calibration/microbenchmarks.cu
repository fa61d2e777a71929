// The kernels that `gpusim calibrate` times. Each does one thing `trips` times, so that the difference between a long
// run and a short one is the cost of that thing alone. `in` and `out` are large buffers, and `a` and `b` are settings.
#define BENCHMARK(name) extern "C" __global__ void name(char* in, char* out, int trips, unsigned a, unsigned b)
#define TID (blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS (gridDim.x * blockDim.x)
#define LANE (threadIdx.x % 32)

// A store that hardly ever happens, but for which the compiler has to compute `value`.
#define KEEP(value) if ((value) == 123456) *out = 1

__device__ unsigned hash(unsigned x) {
  x = (x ^ x >> 16) * 0x9e3779b1u;
  x = (x ^ x >> 15) * 0x9e3779b1u;
  return x ^ x >> 16;
}
__device__ unsigned shared_address(const void* p) { return (unsigned)__cvta_generic_to_shared(p); }

// ---- Launches and blocks

BENCHMARK(empty) {}
// The block stays for `trips` cycles, and with `a` it then stores a word.
// Only one warp watches the clock, so that it has a scheduler to itself.
BENCHMARK(stay) {
  unsigned start = clock();
  if (threadIdx.x < 32)
    while ((unsigned)clock() - start < trips) {}
  __syncthreads();
  if (a) *(unsigned*)out = a;
}

// ---- Chains, in which each instruction needs the result of the one before. `trips` is a multiple of 128.

#define REPEAT(unrolled, step) \
  _Pragma("unroll 1") for (int trip = 0; trip < trips; trip += unrolled) \
    _Pragma("unroll") for (int i = 0; i < unrolled; i++) { step; }
#define CHAIN(name, Type, unrolled, step) BENCHMARK(name) { Type v = threadIdx.x, c = a; REPEAT(unrolled, step) KEEP(v + c); }

CHAIN(f32_chain, float, 128, v = fmaf(v, v, c))
CHAIN(f32_short_loop, float, 8, v = fmaf(v, v, c))
CHAIN(f64_chain, double, 128, v = fma(v, v, c))
CHAIN(f16_chain, unsigned, 128, asm("fma.rn.f16x2 %0, %0, %0, %1;" : "+r"(v) : "r"(c)))
CHAIN(integer_chain, unsigned, 128, v = __funnelshift_l(v, v, c))
CHAIN(special_chain, float, 128, asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(v)))
CHAIN(shuffle_chain, unsigned, 128, v = __shfl_xor_sync(~0u, v, 1))
CHAIN(predicate_chain, float, 128,
      asm("{ .reg .pred p; setp.ne.f32 p, %0, %1; @p fma.rn.f32 %0, %0, %0, %1; }" : "+f"(v) : "f"(c)))
// Every lane jumps over an arm that is too long to be predicated.
CHAIN(skipping_chain, float, 16, if (++v == c + 0.5f) _Pragma("unroll") for (int j = 0; j < 20; j++) v = fmaf(v, v, c))
BENCHMARK(barrier_chain) { REPEAT(128, __syncthreads()) }

// ---- Pointer chases. Each load gives the next one's address as it is, so no arithmetic lies between them.

BENCHMARK(shared_chase) {
  __shared__ unsigned next[32];
  unsigned at = next[LANE] = shared_address(next + LANE);
  __syncthreads();
  REPEAT(128, asm volatile("ld.shared.u32 %0, [%0];" : "+r"(at) : : "memory"))
  KEEP(at);
}

__constant__ unsigned zeros[16384];
BENCHMARK(constant_chase) {
  unsigned offset = 4 * LANE;
  REPEAT(128, offset = *(const unsigned*)((const char*)zeros + offset))
  KEEP(offset);
}
// Goes line by line through the first `a` + 1 words.
BENCHMARK(constant_ring) {
  unsigned at = 0;
  REPEAT(128, at = (at + 16 + zeros[at]) & a)
  KEEP(at);
}

// Makes `in` a ring of `trips` nodes of `a` bytes. Each pointer in a node leads to its like, `b` nodes further.
BENCHMARK(link_ring) {
  size_t size = size_t(trips) * a;
  for (size_t at = 8 * TID; at < size; at += 8 * THREADS) *(char**)(in + at) = in + (at + size_t(a) * b) % size;
  if (TID == 0) *(char**)out = in;
}
// With `a`, it goes on from where the last launch stopped, and so meets lines that are in no cache.
BENCHMARK(global_chase) {
  char* at = *(char**)out + 8 * threadIdx.x;
  REPEAT(128, asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(at)))
  if (a && threadIdx.x == 0) *(char**)out = at;
  KEEP((size_t)at);
}

// ---- Memory throughput. `a` is a mask that keeps the addresses within a footprint.

#define FULL_OCCUPANCY __maxnreg__(32)
#define EACH_TRIP _Pragma("unroll 8") for (unsigned trip = 0, i = TID; trip < trips; trip++, i += THREADS)

// Lanes are `b` bytes apart, and all warps read the same few lines.
BENCHMARK(read_l1) {
  float sum = 0;
  EACH_TRIP sum += __ldca((const float*)(in + LANE * b + (trip * 4096 & a)));
  KEEP(sum);
}
BENCHMARK(FULL_OCCUPANCY read_lines) {
  float sum = 0;
  EACH_TRIP {
    float4 v = __ldcg((const float4*)(in + (16 * i & a)));
    sum += v.x + v.y + v.z + v.w;
  }
  KEEP(sum);
}
BENCHMARK(FULL_OCCUPANCY write_lines) { EACH_TRIP *(uint4*)(out + (16 * i & a)) = {a, b, a, b}; }
BENCHMARK(copy_lines) { EACH_TRIP *(uint4*)(out + (16 * i & a)) = *(const uint4*)(in + (16 * i & a)); }

// Each group of 2^`shift` lanes gets neighbouring words, in a random place.
__device__ unsigned scattered(unsigned i, unsigned shift) { return 4 * (hash(i >> shift) << shift | i % (1 << shift)); }
BENCHMARK(read_scattered) {
  float sum = 0;
  EACH_TRIP sum += __ldcg((const float*)(in + (scattered(i, b) & a)));
  KEEP(sum);
}
BENCHMARK(write_scattered) { EACH_TRIP *(unsigned*)(out + (scattered(i, b) & a)) = i; }
BENCHMARK(add_scattered) { EACH_TRIP atomicAdd((unsigned*)(out + (scattered(i, b) & a)), i); }

// Each lane reads a random one of the first `a` + 1 constants.
BENCHMARK(constant_scattered) {
  unsigned sum = 0;
  EACH_TRIP sum += zeros[hash(i) & a];
  KEEP(sum);
}
// Every thread goes through the first `a` constants, `trips` times.
BENCHMARK(constant_walk) {
  float sum = 0, x = TID;
  for (int trip = 0; trip < trips; trip++)
    for (int i = 0; i < (int)a; i++) sum = fmaf(sum, x, __uint_as_float(zeros[i]));
  KEEP(sum);
}

// ---- Atomics. The first `a` lanes of each warp add, at addresses `b` words apart.

template <class T> __device__ void add_at(T* words, int trips, unsigned lanes, unsigned stride) {
  if (LANE < lanes) EACH_TRIP atomicAdd(words + LANE * stride, T(threadIdx.x));
}
template <class T> __device__ void add_in_shared(char* out, int trips, unsigned lanes, unsigned stride) {
  __shared__ T words[1024];
  words[threadIdx.x] = 0;
  __syncthreads();
  add_at(words + threadIdx.x / 32 * 32, trips, lanes, stride);
  KEEP(words[0]);
}
BENCHMARK(integer_atomics) { add_at((int*)out, trips, a, b); }
BENCHMARK(float_atomics) { add_at((float*)out, trips, a, b); }
BENCHMARK(shared_integer_atomics) { add_in_shared<int>(out, trips, a, b); }
BENCHMARK(shared_float_atomics) { add_in_shared<float>(out, trips, a, b); }

// ---- Tensor cores. They draw more power on random data than on zeros, and the clock may drop for it.

// Two f16 values with random signs and fractions, between 1/8 and 2 in size.
__device__ unsigned random_halves(unsigned seed) { return hash(seed) & 0x8fff8fffu | 0x30003000u; }

__device__ void mma_16x8x16(float (&d)[4], const unsigned* x, const unsigned* y) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
#else
  for (int half = 0; half < 2; half++)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(x[2 * half]), "r"(x[2 * half + 1]), "r"(y[half]));
#endif
}
template <int CHAINS> __device__ void mma_chains(char* out, int trips) {
  unsigned x[2][4], y[4][2];
  float sums[CHAINS][4] = {};
  for (int i = 0; i < 8; i++) {
    x[i / 4][i % 4] = random_halves(16 * TID + i);
    y[i / 2][i % 2] = random_halves(16 * TID + 8 + i);
  }
  REPEAT(128, mma_16x8x16(sums[i % CHAINS], x[i / 4 % 2], y[i % 4]))
  float total = 0;
  for (int i = 0; i < CHAINS; i++) total += sums[i][0];
  KEEP(total);
}
BENCHMARK(mma_chain) { mma_chains<1>(out, trips); }
BENCHMARK(mma_stream) { mma_chains<8>(out, trips); }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// A matrix without swizzling, whose core matrices are 128 bytes apart along K and 256 along M or N.
__device__ unsigned long long descriptor(const void* matrix) {
  return (shared_address(matrix) & 0x3ffff) >> 4 | (128ull >> 4) << 16 | (256ull >> 4) << 32;
}
#define FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
__device__ void wgmma_64x128x16(float (&d)[64], const void* x, const void* y) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
               "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
               "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
               "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, %64, %65, 1, 1, 1, 0, 0;"
               : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48) : "l"(descriptor(x)), "l"(descriptor(y)));
}
// Waits after each GROUP of products.
template <int GROUP> __device__ void wgmma_groups(char* out, int trips) {
  __shared__ __align__(128) unsigned tiles[4][64 + 128][8];
  for (int i = threadIdx.x; i < sizeof(tiles) / 4; i += blockDim.x) (&tiles[0][0][0])[i] = random_halves(i);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  float sums[64] = {};
  REPEAT(32, {
    if (i % GROUP == 0) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    wgmma_64x128x16(sums, tiles[i % 4], tiles[i % 4][64]);
    if (i % GROUP == GROUP - 1) asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  })
  KEEP(sums[0]);
}
BENCHMARK(wgmma_chain) { wgmma_groups<1>(out, trips); }
BENCHMARK(wgmma_stream) { wgmma_groups<32>(out, trips); }
#endif

#if __CUDA_ARCH__ >= 900
// One thread copies `b` bytes to shared memory, waits for them, and goes on to the next kilobyte.
BENCHMARK(bulk_copy_chain) {
  __shared__ __align__(128) char tile[32768];
  __shared__ unsigned long long mbarrier;
  unsigned barrier = shared_address(&mbarrier);
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
  for (unsigned trip = 0; trip < trips; trip++) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(b) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(shared_address(tile)), "l"(in + (1024 * trip & a)), "r"(b), "r"(barrier) : "memory");
    for (unsigned done = 0; !done;)
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(barrier), "r"(trip % 2) : "memory");
  }
}
#endif
