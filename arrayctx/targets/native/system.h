// Threads, monitors (a mutex with a condition variable) and a clock, on POSIX and on Windows.

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef struct { SRWLOCK lock; CONDITION_VARIABLE condition; } Monitor;

static void init_monitor(Monitor *m) { *m = (Monitor){SRWLOCK_INIT, CONDITION_VARIABLE_INIT}; }
static void lock_monitor(Monitor *m) { AcquireSRWLockExclusive(&m->lock); }
static void unlock_monitor(Monitor *m) { ReleaseSRWLockExclusive(&m->lock); }
static void wait_on(Monitor *m) { SleepConditionVariableSRW(&m->condition, &m->lock, INFINITE, 0); }
static void wake(Monitor *m) { WakeConditionVariable(&m->condition); }
static void yield(void) { SwitchToThread(); }
static void after_fork(void (*reset)(void)) {}

static double now(void)
{
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / frequency.QuadPart;
}

#define THREAD_RESULT DWORD WINAPI

static int start_thread(LPTHREAD_START_ROUTINE body, void *argument, size_t stack_bytes)
{
    HANDLE thread = CreateThread(0, stack_bytes, body, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, 0);
    return thread && CloseHandle(thread);
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef struct { pthread_mutex_t lock; pthread_cond_t condition; } Monitor;

static void init_monitor(Monitor *m)
{
    *m = (Monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

static void lock_monitor(Monitor *m) { pthread_mutex_lock(&m->lock); }
static void unlock_monitor(Monitor *m) { pthread_mutex_unlock(&m->lock); }
static void wait_on(Monitor *m) { pthread_cond_wait(&m->condition, &m->lock); }
static void wake(Monitor *m) { pthread_cond_signal(&m->condition); }
static void yield(void) { sched_yield(); }
static void after_fork(void (*reset)(void)) { pthread_atfork(0, 0, reset); }

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

#define THREAD_RESULT void *

// The new thread blocks every signal but those of its own faults, so Python's threads receive them.
static int start_thread(void *(*body)(void *), void *argument, size_t stack_bytes)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int started = pthread_create(&thread, &attributes, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, 0);
    pthread_attr_destroy(&attributes);
    return started;
}

#endif

// A moment's pause in a loop that waits for another core.
static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
