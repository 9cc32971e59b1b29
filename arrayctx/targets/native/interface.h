// What the runtime and a generated program know of each other.

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

// Does one of a kernel's tasks. Its argument k is at the address slots[at[k]].
typedef void Kernel(int task, void *const *slots, const int *at);

// One call of a program. Its functions return 0, or 1 if a Python exception waits to be raised.
typedef struct Call Call;
struct Call {
    // Does all the tasks of the kernel that is the given step of the program.
    int (*launch)(Call *call, int step, Kernel *kernel, int tasks, const int *at);
    // Calls back into Python for a step that is no kernel.
    int (*invoke)(Call *call, int step);
    // Lets Python's signal handlers run, if it is time.
    int (*poll)(Call *call);
    void **slots;
    // Whether each kernel must go through launch, to be timed.
    int is_timed;
};

typedef int Program(Call *call);

// The steps of a program, which ends at the first that fails.
#define LAUNCH(step, kernel, tasks, ...) \
    do { \
        static const int at[] = {__VA_ARGS__}; \
        if (call->launch(call, step, kernel, tasks, at)) return 1; \
    } while (0)
#define INVOKE(step) if (call->invoke(call, step)) return 1
// Calls a kernel of one short task directly, since launch would read the clock to poll for signals.
#define RUN(step, kernel, ...) \
    do { \
        static const int at[] = {__VA_ARGS__}; \
        if (!call->is_timed) kernel(0, slots, at); \
        else if (call->launch(call, step, kernel, 1, at)) return 1; \
    } while (0)

// Each trip of a loop subtracts its estimated work from the program's budget. When that is used up,
// the loop polls for signals, so that Ctrl-C can stop it.
#define WORK_PER_POLL 10000000
#define POLL_AFTER(work) \
    if (__builtin_expect((budget -= (work)) < 0, 0) && (budget = WORK_PER_POLL, call->poll(call))) \
        return 1
#define SCALAR(type, slot) (*(type *)slots[slot])
#define SWAP(type, a, b) do { type held = a; a = b; b = held; } while (0)
// The caller learns from `order` which of its buffers each slot has in the end.
#define EXCHANGE(a, b) do { SWAP(void *, slots[a], slots[b]); SWAP(int, order[a], order[b]); } while (0)
