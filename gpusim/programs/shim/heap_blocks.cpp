// Remembers the sizes of the program's heap blocks, so that a copy which overruns a host array can be reported.
// The table has one entry for each hash. A collision forgets a block, which can only lose a report.

#include <malloc.h>
#include <stddef.h>
#include <stdint.h>

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void __libc_free(void*);
}

namespace {

const int INDEX_BITS = 16;
struct Block { const void* start; size_t size; };
Block blocks[1 << INDEX_BITS];

Block& entry_for(const void* start) { return blocks[(uintptr_t)start * 0x9E3779B97F4A7C15u >> (64 - INDEX_BITS)]; }

void* remember(void* start, size_t size) {
    Block& entry = entry_for(start);
    __atomic_store_n(&entry.size, size, __ATOMIC_RELAXED);
    __atomic_store_n(&entry.start, start, __ATOMIC_RELEASE);
    return start;
}

void forget(const void* start) {
    __atomic_compare_exchange_n(&entry_for(start).start, &start, nullptr, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

}  // namespace

// These are weak, so that a program's own allocator wins.
extern "C" __attribute__((weak)) void* malloc(size_t size) { return remember(__libc_malloc(size), size); }
extern "C" __attribute__((weak)) void* calloc(size_t count, size_t size) { return remember(__libc_calloc(count, size), count * size); }
extern "C" __attribute__((weak)) void* realloc(void* old, size_t size) { forget(old); return remember(__libc_realloc(old, size), size); }
extern "C" __attribute__((weak)) void free(void* start) { forget(start); __libc_free(start); }

// 0 unless `start` is the start of a known block.
extern "C" size_t gpusim_heap_block_size(const void* start) {
    Block& entry = entry_for(start);
    if (!start || __atomic_load_n(&entry.start, __ATOMIC_ACQUIRE) != start) return 0;
    // Two threads may have filled the entry at once, so check the size against the allocator's own, rounded one.
    size_t size = __atomic_load_n(&entry.size, __ATOMIC_RELAXED), usable = malloc_usable_size((void*)start);
    const size_t MOST_ROUNDING = 1 << 16;
    return size <= usable && usable - size <= MOST_ROUNDING ? size : usable;
}
