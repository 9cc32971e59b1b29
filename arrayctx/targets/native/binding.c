// Makes a compiled program a Python function. runtime.py appends this file to pool.c.
//
// It is given the few functions of Python's stable interface that it calls, so that building it
// takes neither Python's headers nor its library.

#include <stdlib.h>

typedef struct Object Object;
// A Py_buffer, of which only the address is read.
typedef struct { void *address, *rest[10]; } View;
typedef Object *FastCall(Object *self, Object *const *arguments, size_t count);
typedef struct { const char *name; FastCall *function; int flags; const char *doc; } Method;
enum { METH_FASTCALL = 0x80 };

// In the order of _PYTHON_SYMBOLS in runtime.py.
typedef struct {
    Object *(*new_function)(Method *, Object *self, Object *module);
    int (*get_buffer)(Object *, View *, int flags);
    void (*release_buffer)(View *);
    void *(*save_thread)(void);
    void (*restore_thread)(void *);
    int (*check_signals)(void);
    Object *(*call_method)(Object *, const char *name, const char *format, ...);
    void (*decref)(Object *);
    Object *(*boolean)(long);
    Object *(*no_memory)(void);
    void (*set_error)(Object *type, const char *message);
    void *(*own_thread_state)(void);
    int (*take_gil)(void);
    void (*give_gil)(int state);
    Object **runtime_error;
} Python;

static Python python;

// How often Python's signal handlers get to run, in seconds.
static const double SIGNAL_INTERVAL = 0.1;

// The same as _Settings in runtime.py.
typedef struct {
    Program *program;
    int threads, is_timed;
} Settings;

// One call in progress. It begins with its Call, so a pointer to either is one to the other.
typedef struct {
    Call call;
    const Settings *settings;
    // Has the methods invoke(step) and record(step, seconds).
    Object *host;
    void *thread_state;
    double next_signal_check;
} CallState;

// Runs Python's signal handlers if it is time, and returns 1 if one has raised an exception.
static int interrupted(void *context)
{
    CallState *state = context;
    if (now() < state->next_signal_check)
        return 0;
    python.restore_thread(state->thread_state);
    int generation = pool.generation, failed = python.check_signals();
    // The tasks that other threads had begun would never end in this process.
    if (!failed && (failed = pool.generation != generation))
        python.set_error(*python.runtime_error, "a signal handler forked during a compiled call");
    state->thread_state = python.save_thread();
    state->next_signal_check = now() + SIGNAL_INTERVAL;
    return failed;
}

// Calls a method of the host with the GIL, and returns 1 if that has raised an exception.
static int call_host(CallState *state, const char *name, const char *format, int step, double time)
{
    python.restore_thread(state->thread_state);
    Object *result = python.call_method(state->host, name, format, step, time);
    python.decref(result);
    state->thread_state = python.save_thread();
    return !result;
}

static int finish_step(CallState *state, int step, double start)
{
    return state->settings->is_timed && call_host(state, "record", "id", step, now() - start);
}

static int launch(Call *call, int step, Kernel *kernel, int tasks, const int *at)
{
    CallState *state = (CallState *)call;
    Job job = {kernel, call->slots, at, tasks, state->settings->threads, interrupted, state};
    double start = state->settings->is_timed ? now() : 0;
    return run_job(job) || finish_step(state, step, start);
}

static int invoke(Call *call, int step)
{
    CallState *state = (CallState *)call;
    double start = now();
    return call_host(state, "invoke", "i", step, 0) || finish_step(state, step, start);
}

static int poll_signals(Call *call)
{
    return interrupted(call);
}

// Finds the address of an object's buffer, which stays valid until the object is freed or resized.
static int find_address(Object *object, void **address)
{
    View view;
    if (python.get_buffer(object, &view, 0))
        return 1;
    *address = view.address;
    python.release_buffer(&view);
    return 0;
}

// Takes the host and then the buffer of each slot. The program runs without the GIL.
static Object *call_program(Object *self, Object *const *arguments, size_t count)
{
    void *settings, **slots = malloc(count * sizeof(void *));
    if (!slots)
        return python.no_memory();
    int failed = find_address(self, &settings);
    for (size_t k = 1; k < count && !failed; k++)
        failed = find_address(arguments[k], &slots[k - 1]);
    if (!failed) {
        CallState state = {{launch, invoke, poll_signals, slots}, settings, arguments[0]};
        state.call.is_timed = state.settings->is_timed;
        state.next_signal_check = now() + SIGNAL_INTERVAL;
        state.thread_state = python.save_thread();
        failed = state.settings->program(&state.call);
        python.restore_thread(state.thread_state);
    }
    free(slots);
    return failed ? 0 : python.boolean(1);
}

typedef struct {
    // Has the method run(task).
    Object *tasks;
    double start;
    atomic_int begun, failed;
} PythonJob;

// About how long a task holds the GIL, in seconds. A thread that finds it taken goes to sleep, and
// wakes far later than that, so the threads start one after another.
static const double GIL_SECONDS = 15e-6;

static void run_in_python(int task, void *const *slots, const int *at)
{
    PythonJob *job = slots[0];
    double own_start = job->start + GIL_SECONDS * job->begun++;
    while (now() < own_start)
        relax();
    int is_new = !python.own_thread_state(), state = python.take_gil();
    if (is_new)
        python.take_gil(); // Never given back, so that Python keeps its state for this thread.
    Object *result = python.call_method(job->tasks, "run", "i", task);
    if (!result)
        job->failed = 1;
    python.decref(result);
    python.give_gil(state);
}

static int has_failed(void *context)
{
    return ((PythonJob *)context)->failed;
}

// Runs Python tasks on the pool. That pays if they spend their time in a library, without the GIL.
EXPORT int run_python_tasks(Object *tasks, int count, int threads)
{
    PythonJob job = {tasks, now()};
    void *slots[] = {&job}, *thread_state = python.save_thread();
    run_job((Job){run_in_python, slots, 0, count, threads, has_failed, &job});
    python.restore_thread(thread_state);
    return job.failed;
}

static int never(void *context)
{
    return 0;
}

// Runs the tasks of a kernel that is not part of a program on the pool, without the GIL.
EXPORT void launch_kernel(Kernel *kernel, int tasks, int threads, Object *buffers, int count)
{
    void *slots[count];
    for (int k = 0; k < count; k++) {
        Object *buffer = python.call_method(buffers, "__getitem__", "i", k);
        int failed = !buffer || find_address(buffer, &slots[k]);
        python.decref(buffer);
        if (failed)
            return;
    }
    void *thread_state = python.save_thread();
    run_job((Job){kernel, slots, 0, tasks, threads, never, 0});
    python.restore_thread(thread_state);
}

EXPORT void prepare(const Python *functions)
{
    python = *functions;
    prepare_pool();
}

// Returns the Python function for a program, given an object whose buffer holds its Settings.
EXPORT Object *bind_program(Object *settings)
{
    static Method method = {"program", call_program, METH_FASTCALL};
    return python.new_function(&method, settings, 0);
}

EXPORT int is_clang(void)
{
#ifdef __clang__
    return 1;
#else
    return 0;
#endif
}
