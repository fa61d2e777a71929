// The stand-in for libcudart in a whole program. It decides nothing: it sends each call to the simulator's process,
// and then does as it is told. See channel.py.

namespace {

int connection = -1;
uintptr_t load_address;
pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;  // A host function may fault in the middle of a call.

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

}  // namespace
