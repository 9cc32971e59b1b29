// The pool of threads. runtime.py puts interface.h and system.h before this file.
//
// A job is the tasks of one kernel, and the calling thread is member 0 of the team that does it.
// Each member owns a range of consecutive tasks, so that it meets the same rows in kernel after
// kernel. When it has done those, it steals what is left of the others'. The caller waits only for
// members that have joined, so one that is asleep or has lost its core holds nobody up. If another
// call is using the pool, the caller does all of the tasks itself.

#include <stdatomic.h>

enum { MAX_THREADS = 1024, STACK_BYTES = 1 << 21, SPINS_PER_YIELD = 64 };
// How long an idle thread spins before it sleeps.
static const double SPIN_SECONDS = 200e-6;

typedef struct {
    Kernel *kernel;
    void *const *slots;
    const int *at;
    int tasks, threads;
    // The caller calls this after each of its tasks. Unless it returns 0, no more are begun.
    int (*interrupted)(void *context);
    void *context;
} Job;

typedef struct {
    // The range of its own tasks that nobody has begun.
    _Alignas(128) atomic_int next;
    int stop;
    // Whether a job has been posted since the member last looked.
    _Alignas(128) atomic_int notified;
    atomic_int asleep;
    Monitor monitor;
} Member;

static struct {
    // Whether a call is using the pool.
    atomic_int taken;
    // Changes only in the child of a fork.
    int generation;
    int threads;
    Job job;
    // Members may join the job while it is open. `working` counts those that are in it.
    _Alignas(128) atomic_int open;
    atomic_int working;
    Member members[MAX_THREADS];
} pool;

// The child of a fork has none of the threads, and starts its own when it needs them.
static void reset_pool(void)
{
    pool.generation++;
    pool.threads = 1;
    pool.taken = pool.open = pool.working = 0;
}

static void prepare_pool(void)
{
    reset_pool();
    after_fork(reset_pool);
}

static void pause_for(unsigned spins)
{
    if (spins % SPINS_PER_YIELD)
        relax();
    else
        yield();
}

static int do_tasks(int self)
{
    const Job *job = &pool.job;
    for (int k = 0; k < job->threads; k++) {
        Member *owner = &pool.members[(self + k) % job->threads];
        for (int task; owner->next < owner->stop && (task = owner->next++) < owner->stop;) {
            job->kernel(task, job->slots, job->at);
            if (self == 0 && job->interrupted(job->context))
                return 1;
        }
    }
    return 0;
}

static void wait_for_job(Member *member)
{
    double deadline = now() + SPIN_SECONDS;
    for (unsigned spins = 1; !member->notified && (spins % SPINS_PER_YIELD || now() < deadline);)
        pause_for(spins++);
    if (!member->notified) {
        lock_monitor(&member->monitor);
        member->asleep = 1;
        while (!member->notified)
            wait_on(&member->monitor);
        member->asleep = 0;
        unlock_monitor(&member->monitor);
    }
    member->notified = 0;
}

static THREAD_RESULT serve(void *member)
{
    int self = (Member *)member - pool.members;
    for (;;) {
        wait_for_job(member);
        // The caller closes the job and then reads the count, so one of us sees the other's change.
        pool.working++;
        if (pool.open && self < pool.job.threads)
            do_tasks(self);
        pool.working--;
    }
    return 0;
}

static void notify(Member *member)
{
    member->notified = 1;
    if (member->asleep) {
        lock_monitor(&member->monitor);
        wake(&member->monitor);
        unlock_monitor(&member->monitor);
    }
}

// Starts threads until there are as many as wanted or the system refuses. Returns how many to use.
static int start_threads(int wanted)
{
    for (; pool.threads < wanted && pool.threads < MAX_THREADS; pool.threads++) {
        Member *member = &pool.members[pool.threads];
        member->notified = member->asleep = 0;
        init_monitor(&member->monitor);
        if (!start_thread(serve, member, STACK_BYTES))
            break;
    }
    return wanted < pool.threads ? wanted : pool.threads;
}

// Returns 0 if all the tasks are done. Either way, none is running any more.
static int run_job(Job job)
{
    int wanted = job.threads < job.tasks ? job.threads : job.tasks;
    if (wanted == 1 || atomic_exchange(&pool.taken, 1)) {
        for (int task = 0; task < job.tasks; task++) {
            job.kernel(task, job.slots, job.at);
            if (job.interrupted(job.context))
                return 1;
        }
        return 0;
    }
    job.threads = start_threads(wanted);
    pool.job = job;
    for (int k = 0; k < job.threads; k++) {
        pool.members[k].next = (long long)job.tasks * k / job.threads;
        pool.members[k].stop = (long long)job.tasks * (k + 1) / job.threads;
    }
    pool.open = 1;
    for (int k = 1; k < job.threads; k++)
        notify(&pool.members[k]);
    int interrupted = do_tasks(0);
    for (int k = 0; interrupted && k < job.threads; k++)
        pool.members[k].next = pool.members[k].stop;
    pool.open = 0;
    for (unsigned spins = 1; pool.working;)
        pause_for(spins++);
    pool.taken = 0;
    return interrupted;
}
