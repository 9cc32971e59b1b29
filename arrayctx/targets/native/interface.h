// What the runtime and a generated program know of each other.

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

// Does one of a kernel's tasks. Its argument k is at the address slots[at[k]].
typedef void Kernel(int task, void *const *slots, const int *at);

// One call of a program. Its functions give 0, or else a Python exception is waiting to be raised.
typedef struct Call Call;
struct Call {
    // Does all the tasks of the kernel that is the given step of the program.
    int (*launch)(Call *call, int step, Kernel *kernel, int tasks, const int *at);
    // Has Python do a step.
    int (*invoke)(Call *call, int step);
};

typedef int Program(Call *call);

// The steps of a program, which ends at the first that fails.
#define LAUNCH(step, kernel, tasks, ...) \
    do { \
        static const int at[] = {__VA_ARGS__}; \
        if (call->launch(call, step, kernel, tasks, at)) return 1; \
    } while (0)
#define INVOKE(step) if (call->invoke(call, step)) return 1
