// The stand-in for libcudart. It decides nothing: it sends each call to the simulator, and then does as it is told.
// The entry points themselves are generated from the functions in api/, and appended to this file. See channel.py.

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
#include <ucontext.h>
#include <unistd.h>

extern "C" __attribute__((weak)) size_t gpusim_heap_block_size(const void* start);
extern void* const gpusim_entry_points[];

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

int connection = -1;
int memory_file = -1;  // Holds all of the device's memory. Both processes have it open.
uintptr_t load_address;
pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;  // A host function may fault in the middle of a call.

[[noreturn]] void give_up(const char* reason) {
    fflush(stdout);
    fprintf(stderr, "gpusim: %s\n", reason);
    _exit(2);
}

void send_request(const Request& request) {
    while (send(connection, &request, sizeof request, MSG_NOSIGNAL) < 0)
        if (errno != EINTR) give_up("the simulator has gone; if gpusim was moved or removed, build this program again");
}

Command receive_command() {
    Command command;
    ssize_t received;
    while ((received = recv(connection, &command, sizeof command, 0)) != sizeof command)
        if (received >= 0 || errno != EINTR)
            give_up("the simulator has gone; if gpusim was moved or removed, build this program again");
    return command;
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

// The simulator turns the call stack into the user's file and line. `exact` is a frame that is no return address.
void note_call_stack(Request& request, void* exact) {
    void* frames[FRAMES];
    int count = backtrace(frames, FRAMES);
    for (int i = 0; i < count; i++) request.frames[i] = (uintptr_t)frames[i] - load_address - (frames[i] != exact);
}

long forward(const char* name, bool per_thread, const void* arguments, size_t size, void* faulting_code = nullptr) {
    if (connection < 0) return INITIALIZATION_ERROR;  // As on a GPU, a forked child cannot use CUDA.
    int callers_errno = errno;
    Request request = {};
    strncpy(request.name, name, sizeof request.name - 1);
    request.thread = syscall(SYS_gettid);
    request.per_thread_default_stream = per_thread;
    memcpy(request.arguments, arguments, size);
    note_call_stack(request, faulting_code);

    pthread_mutex_lock(&turn);
    send_request(request);
    Command command;
    while ((command = receive_command()).operation != RETURN) {
        uint64_t result = obey(command);
        Request reply = {};
        memcpy(reply.arguments, &result, sizeof result);
        send_request(reply);
    }
    pthread_mutex_unlock(&turn);
    errno = callers_errno;
    return (long)command.a;
}

void* program_counter(void* context) {
    const mcontext_t& registers = ((ucontext_t*)context)->uc_mcontext;
#if defined(__x86_64__)
    return (void*)registers.gregs[REG_RIP];
#else
    return (void*)registers.pc;
#endif
}

// Device memory is not mapped here, and memory that the GPU is still using is protected. Touching either ends up here.
void on_fault(int number, siginfo_t* details, void* context) {
    void* address = details->si_addr;
    bool was_sent = details->si_code <= 0;  // by `kill` or `raise`, so it would not happen again
    long verdict = was_sent ? CRASH : forward("gpusimHostFault", false, &address, sizeof address, program_counter(context));
    if (verdict == RETRY) return;
    if (verdict == STOP) {
        fflush(nullptr);
        _exit(1);
    }
    signal(number, SIG_DFL);
    if (was_sent) raise(number);
}

void on_program_exit(int status, void*) {
    if (connection < 0) return;
    fflush(stdout);
    long argument = status;
    int final_status = (int)forward("gpusimExit", false, &argument, sizeof argument);
    if (final_status != status) {
        fflush(nullptr);
        _exit(final_status);
    }
}

// For a program that was started by itself. The simulator is its grandchild, so the program's own `wait` never sees it.
void start_simulator() {
    int ends[2];
    memory_file = (int)syscall(SYS_memfd_create, "gpusim", 0);
    if (memory_file < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0) give_up("cannot start the simulator");
    char socket_text[16], file_text[16], process_text[16];
    snprintf(socket_text, sizeof socket_text, "%d", ends[1]);
    snprintf(file_text, sizeof file_text, "%d", memory_file);
    snprintf(process_text, sizeof process_text, "%d", (int)getpid());
    pid_t child = fork();
    if (child == 0) {
        if (fork() == 0) {
            close(ends[0]);
            int nothing = open("/dev/null", O_RDWR);
            dup2(nothing, STDIN_FILENO);
            dup2(nothing, STDOUT_FILENO);
            signal(SIGINT, SIG_IGN);  // It ends when the program does.
            execl(GPUSIM_PYTHON, GPUSIM_PYTHON, "-P", "-m", "gpusim.cli.serve", GPUSIM_GPU, socket_text, file_text, process_text, nullptr);
        }
        _exit(0);
    }
    waitpid(child, nullptr, 0);
    close(ends[1]);
    connection = ends[0];
}

// This runs before the constructors that register the program's kernels.
__attribute__((constructor(101))) void connect_to_simulator() {
    const char* given = getenv("GPUSIM_CONNECTION");
    if (given && sscanf(given, "%d %d", &connection, &memory_file) == 2) {
        unsetenv("GPUSIM_CONNECTION");
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    } else {
        start_simulator();
    }
    fcntl(connection, F_SETFD, FD_CLOEXEC);
    fcntl(memory_file, F_SETFD, FD_CLOEXEC);
    dl_iterate_phdr([](dl_phdr_info* program, size_t, void*) { load_address = program->dlpi_addr; return 1; }, nullptr);
    pthread_atfork(nullptr, nullptr, [] { close(connection); connection = -1; });

    static char handler_stack[1 << 17];  // so that an overflow of the program's own stack can be reported
    stack_t stack = {handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, nullptr);
    on_exit(on_program_exit, nullptr);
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
