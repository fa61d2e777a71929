// What both stand-ins for libcudart share. After it comes runtime.cpp or in_process.cpp, which defines `forward`,
// and then the entry points, which are generated from the functions in api/.

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

extern "C" __attribute__((weak)) size_t gpusim_heap_block_size(const void* start);
extern void* const gpusim_entry_points[];
extern "C" void* __libc_stack_end;

struct Dim3 { unsigned x, y, z; };
struct TwoInts { int a, b; };
struct ThreeWords { uint64_t a, b, c; };
struct FourWords { uint64_t a, b, c, d; };

namespace {

enum Operation { RETURN, READ, WRITE, MAP, UNMAP, PROTECT, PRINT, CALL, ALLOCATE, BLOCK_SIZE, ENTRY_POINT };
enum Verdict { CRASH, RETRY, STOP };
const int FRAMES = 24;
const int INITIALIZATION_ERROR = 3;

struct Request {  // With no name, it is the reply to a command.
    char name[64];
    uint64_t thread, per_thread_default_stream;
    uint64_t frames[FRAMES];
    unsigned char arguments[256];
};

struct Command { uint64_t operation, a, b, c, d; };

int memory_file = -1;  // Holds the device's memory. The simulator has it open too.

[[noreturn]] void give_up(const char* reason) {
    fflush(stdout);
    fprintf(stderr, "gpusim: %s\n", reason);
    _exit(2);
}

// The kernel does the copying, so a bad host pointer gives a short count and no crash.
uint64_t transfer(bool to_file, char* host, uint64_t offset, uint64_t size) {
    uint64_t done = 0;
    while (done < size) {
        ssize_t step = to_file ? pwrite(memory_file, host + done, size - done, offset + done)
                               : pread(memory_file, host + done, size - done, offset + done);
        if (step > 0) done += step;
        else if (step == 0 || errno != EINTR) break;
    }
    return done;
}

uint64_t print(FILE* stream, uint64_t offset, uint64_t size) {
    char* text = (char*)malloc(size);
    size_t written = text ? fwrite(text, 1, transfer(false, text, offset, size), stream) : 0;
    free(text);
    return written;
}

uint64_t obey(const Command& c) {
    void* address = (void*)c.a;
    switch (c.operation) {
    case READ: return transfer(true, (char*)address, c.b, c.c);
    case WRITE: return transfer(false, (char*)address, c.b, c.c);
    case MAP: return mmap(address, c.c, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, memory_file, c.b) == address;
    case UNMAP: return munmap(address, c.b) == 0;
    case PROTECT: return mprotect(address, c.b, (int)c.c) == 0;
    case PRINT: return print(c.a == 2 ? stderr : stdout, c.b, c.c);
    case CALL: ((void (*)(uint64_t, uint64_t, uint64_t))address)(c.b, c.c, c.d); return 0;
    case ALLOCATE: return (uint64_t)malloc(c.a);
    case BLOCK_SIZE: return gpusim_heap_block_size ? gpusim_heap_block_size(address) : 0;
    case ENTRY_POINT: return (uint64_t)gpusim_entry_points[c.a];
    }
    give_up("this program was built by another version of gpusim; build it again");
}

void* program_counter(void* context) {
    const mcontext_t& registers = ((ucontext_t*)context)->uc_mcontext;
#if defined(__x86_64__)
    return (void*)registers.gregs[REG_RIP];
#else
    return (void*)registers.pc;
#endif
}

struct HostFault { char* address; long is_in_stack; };

// A fault between the stack pointer and the start of the first thread's stack means that the stack has overflowed.
HostFault host_fault(siginfo_t* details, void* context) {
    const mcontext_t& registers = ((ucontext_t*)context)->uc_mcontext;
#if defined(__x86_64__)
    char* stack_pointer = (char*)registers.gregs[REG_RSP];
#else
    char* stack_pointer = (char*)registers.sp;
#endif
    char* address = (char*)details->si_addr;
    return {address, syscall(SYS_gettid) == getpid() && address >= stack_pointer - 4096 && address < __libc_stack_end};
}

// `kernel<<<...>>>(arguments)` pushes its configuration, evaluates the arguments, and pops the configuration again.
struct Configuration { Dim3 grid, block; size_t shared_bytes; void* stream; };
const unsigned MAX_NESTED_LAUNCHES = 32;
thread_local Configuration configurations[MAX_NESTED_LAUNCHES];
thread_local unsigned depth;

}  // namespace

extern "C" unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block, size_t shared_bytes, void* stream) {
    configurations[depth++ % MAX_NESTED_LAUNCHES] = {grid, block, shared_bytes, stream};
    return 0;
}

extern "C" int __cudaPopCallConfiguration(Dim3* grid, Dim3* block, size_t* shared_bytes, void** stream) {
    const Configuration& top = configurations[--depth % MAX_NESTED_LAUNCHES];
    *grid = top.grid, *block = top.block, *shared_bytes = top.shared_bytes, *stream = top.stream;
    return 0;
}

// A kernel goes by the address of its host-side stub.
extern "C" int __cudaGetKernel(const void** kernel, const void* stub) { *kernel = stub; return 0; }
extern "C" int cudaGetKernel(const void** kernel, const void* stub) { *kernel = stub; return 0; }
extern "C" char __cudaInitModule(void**) { return 1; }
extern "C" void __cudaRegisterFatBinaryEnd(void**) {}
extern "C" void __cudaUnregisterFatBinary(void**) {}
struct ChannelFormat { int x, y, z, w, kind; };
extern "C" ChannelFormat cudaCreateChannelDesc(int x, int y, int z, int w, int kind) { return {x, y, z, w, kind}; }
extern "C" int cudaProfilerStart() { return 0; }
extern "C" int cudaProfilerStop() { return 0; }
