// The stand-in for libcudart in a whole program. It decides nothing: it sends each call to the simulator's process,
// and then does as it is told. See channel.py.

namespace {

enum ForkedUse { NOT_USED, USED_AFTER_PARENT, USED_FIRST };
const int LAST_WORDS_SECONDS = 3;

int connection = -1;
int lifeline = -1;  // See lifeline.py.
bool has_used_cuda;
ForkedUse* forked_use;  // In memory that the program shares with the processes that it forks.
uintptr_t load_address;
pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;  // A host function may fault in the middle of a call.

void send_request(const Request& request) {
    while (send(connection, &request, sizeof request, MSG_NOSIGNAL) < 0) {
        if (errno == EBADF || errno == ENOTSOCK) give_up("the program has closed a file that CUDA needs; close only your own");
        if (errno != EINTR) give_up("the simulator has gone; if gpusim was moved or removed, build this program again");
    }
}

Command receive_command() {
    Command command;
    ssize_t received;
    while ((received = recv(connection, &command, sizeof command, 0)) != sizeof command)
        if (received >= 0 || errno != EINTR)
            give_up("the simulator has gone; if gpusim was moved or removed, build this program again");
    return command;
}

// The simulator turns the call stack into the user's file and line. `exact` is a frame that is no return address.
void note_call_stack(Request& request, void* exact) {
    void* frames[FRAMES];
    int count = backtrace(frames, FRAMES);
    for (int i = 0; i < count; i++) request.frames[i] = (uintptr_t)frames[i] - load_address - (frames[i] != exact);
}

// As on a GPU, a forked process cannot use CUDA once its parent has.
long answer_in_forked_process(const char* name) {
    if (!strcmp(name, "cudaGetErrorString")) return (long)"initialization error";
    if (!strcmp(name, "cudaGetErrorName")) return (long)"cudaErrorInitializationError";
    *forked_use = has_used_cuda ? USED_AFTER_PARENT : USED_FIRST;
    if (!has_used_cuda) give_up("CUDA in a forked process is not modelled; make its calls in the first process");
    return INITIALIZATION_ERROR;
}

long forward(const char* name, bool per_thread, const void* arguments, size_t size, void* faulting_code = nullptr) {
    bool is_programs_own = strncmp(name, "gpusim", 6) && strncmp(name, "__cudaRegister", 14);
    if (connection < 0) return is_programs_own ? answer_in_forked_process(name) : 0;
    has_used_cuda |= is_programs_own;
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

// A program that is ending does not wait for ever for another thread's kernel.
bool takes_last_turn() {
    timespec deadline = {time(nullptr) + LAST_WORDS_SECONDS, 0};
    return connection >= 0 && pthread_mutex_timedlock(&turn, &deadline) == 0;
}

// Device memory is not mapped here, and memory that the GPU is still using is protected. Touching either ends up here.
void on_fault(int number, siginfo_t* details, void* context) {
    HostFault fault = host_fault(details, context);
    bool was_sent = details->si_code <= 0;  // by `kill` or `raise`, so it would not happen again
    long verdict = was_sent ? CRASH : forward("gpusimHostFault", false, &fault, sizeof fault, program_counter(context));
    if (verdict == RETRY) return;
    if (verdict == STOP) {
        fflush(nullptr);
        _exit(1);
    }
    signal(number, SIG_DFL);
    if (was_sent) raise(number);
}

void on_other_crash(int number, siginfo_t* details, void* context) {
    bool is_own_doing = details->si_code > 0 || details->si_pid == getpid();
    long argument = number;
    if (is_own_doing && takes_last_turn())
        forward("gpusimHostCrash", false, &argument, sizeof argument, program_counter(context));
    signal(number, SIG_DFL);
    raise(number);
}

void on_program_exit(int status, void*) {
    if (!takes_last_turn()) return;
    fflush(stdout);
    long arguments[] = {status, *forked_use};
    int final_status = (int)forward("gpusimExit", false, arguments, sizeof arguments);
    pthread_mutex_unlock(&turn);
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

void on_fork_in_child() {
    close(connection);
    close(memory_file);
    connection = memory_file = -1;
    if (lifeline < 0) return;
    char path[32];  // An inherited end signals only one process, so this opens its own.
    snprintf(path, sizeof path, "/proc/self/fd/%d", lifeline);
    int own_end = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    fcntl(own_end, F_SETOWN, getpid());
    fcntl(own_end, F_SETSIG, SIGKILL);
    fcntl(own_end, F_SETFL, O_ASYNC);
    close(lifeline);
    lifeline = own_end;
}

// This runs before the constructors that register the program's kernels.
__attribute__((constructor(101))) void connect_to_simulator() {
    const char* given = getenv("GPUSIM_CONNECTION");
    if (given && sscanf(given, "%d %d %d", &connection, &memory_file, &lifeline) == 3) {
        unsetenv("GPUSIM_CONNECTION");
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        fcntl(lifeline, F_SETFD, FD_CLOEXEC);
    } else {
        start_simulator();
    }
    fcntl(connection, F_SETFD, FD_CLOEXEC);
    fcntl(memory_file, F_SETFD, FD_CLOEXEC);
    dl_iterate_phdr([](dl_phdr_info* program, size_t, void*) { load_address = program->dlpi_addr; return 1; }, nullptr);
    forked_use = (ForkedUse*)mmap(nullptr, sizeof *forked_use, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (forked_use == MAP_FAILED) give_up("there is not enough memory to start");
    pthread_atfork(nullptr, nullptr, on_fork_in_child);

    static char handler_stack[1 << 17];  // so that an overflow of the program's own stack can be reported
    stack_t stack = {handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, nullptr);
    action.sa_sigaction = on_other_crash;
    const int other_crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL};
    for (int number : other_crashes) sigaction(number, &action, nullptr);
    on_exit(on_program_exit, nullptr);
}

}  // namespace
