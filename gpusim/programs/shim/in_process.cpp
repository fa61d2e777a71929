// The stand-in for libcudart in a library that Python has loaded. It calls the simulator directly. See in_process.py.

#include <dlfcn.h>

#include <atomic>
#include <exception>
#include <stdexcept>

namespace {

// This gives false if the simulator has raised an exception. `library` is the file that the call comes from.
using Answer = bool (*)(const Request*, const char* library, long* result);
using Reply = uint64_t (*)(int question, uint64_t a, uint64_t b);
Answer answer;
Reply reply;
struct sigaction outer_action;
const int CUDART_UNLOADING = 4, NOT_SUPPORTED = 801;

// A thread that C++ has started cannot call Python: the thread that waits for it may hold the interpreter's lock.
void* (*python_thread_state)();
std::atomic<bool> has_refused_a_thread;

// The frames are offsets into the innermost library that is not this one or the system's.
const char* note_call_stack(Request& request, void* exact) {
    void* frames[FRAMES];
    int count = backtrace(frames, FRAMES);
    Dl_info ours, found, library = {};
    dladdr(&answer, &ours);
    for (int i = 0; i < count; i++) {
        if (!dladdr(frames[i], &found) || found.dli_fbase == ours.dli_fbase) continue;
        if (!library.dli_fbase && !strstr(found.dli_fname, "/libc.so")) library = found;
        if (found.dli_fbase == library.dli_fbase)
            request.frames[i] = (uintptr_t)frames[i] - (uintptr_t)library.dli_fbase - (frames[i] != exact);
    }
    return library.dli_fbase ? library.dli_fname : "";
}

long forward(const char* name, bool per_thread, const void* arguments, size_t size, void* faulting_code = nullptr) {
    if (!answer) return CUDART_UNLOADING;  // Python has ended, and a destructor calls.
    if (!python_thread_state()) return has_refused_a_thread = true, NOT_SUPPORTED;
    Request request = {};
    strncpy(request.name, name, sizeof request.name - 1);
    request.thread = syscall(SYS_gettid);
    request.per_thread_default_stream = per_thread;
    memcpy(request.arguments, arguments, size);
    long result = 0;
    if (answer(&request, note_call_stack(request, faulting_code), &result)) return result;
    // An error code would not do, since many programs answer one with `exit`. But these calls are made where
    // nothing may throw: while a library loads, in a signal's handler, and in destructors.
    for (const char* part : {"__cudaRegister", "gpusim", "Free", "Destroy"})
        if (strstr(name, part)) return result;
    if (std::uncaught_exceptions()) return result;
    throw std::runtime_error("the simulator has stopped this call");
}

void on_fault(int number, siginfo_t* details, void* context) {
    HostFault fault = host_fault(details, context);
    bool was_sent = details->si_code <= 0;
    if (!was_sent && forward("gpusimHostFault", false, &fault, sizeof fault, program_counter(context)) == RETRY) return;
    sigaction(SIGSEGV, &outer_action, nullptr);
    if (was_sent) raise(number);
}

}  // namespace

extern "C" void gpusim_connect(Answer to_calls, Reply to_questions, int file, void* (*thread_state)()) {
    answer = to_calls, reply = to_questions, memory_file = file, python_thread_state = thread_state;
}

extern "C" int gpusim_has_refused_a_thread() { return has_refused_a_thread.exchange(false); }

extern "C" uint64_t gpusim_obey(const Command* command) { return obey(*command); }

// For the headers of a front end, which gives the questions their meaning. Where Python cannot answer, `b` does.
extern "C" uint64_t gpusim_ask(int question, uint64_t a, uint64_t b) {
    return reply && python_thread_state() ? reply(question, a, b) : b;
}

extern "C" void gpusim_catch_faults(bool is_wanted) {
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    if (is_wanted) sigaction(SIGSEGV, &action, &outer_action);
    else sigaction(SIGSEGV, &outer_action, nullptr);
}
