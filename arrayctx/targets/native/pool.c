// The pool of threads. It follows interface.h and system.h.
//
// The calling thread is member 0 of the team for a job. Each member has a run of consecutive tasks,
// so that it meets the same rows in kernel after kernel, and then takes what is left of the others'.
// The caller waits only for members that have joined, so one that is asleep or has lost its core
// holds nobody up. If another call has the pool, the caller does all of the tasks itself.

#include <stdatomic.h>

enum { MAX_THREADS = 1024, STACK_BYTES = 1 << 21, SPINS_PER_YIELD = 64 };
// For how long an idle thread looks out for a job before it sleeps, in seconds.
static const double PATIENCE = 200e-6;

typedef struct {
    Kernel *kernel;
    void *const *slots;
    const int *at;
    int tasks, threads;
    // The caller asks this after each of its tasks. Unless it gives 0, no more are begun.
    int (*interrupted)(void *context);
    void *context;
} Job;

typedef struct {
    _Alignas(128) atomic_int next;
    int stop;
    // Whether there has been a job for it since it last looked.
    _Alignas(128) atomic_int invited;
    atomic_int asleep;
    Bed bed;
} Member;

static struct {
    atomic_int taken;
    // Changes only in the child of a fork.
    int generation;
    int threads;
    Job job;
    // While it is open, members may join the job. Those that have count as working.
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

static void await_invitation(Member *member)
{
    double deadline = now() + PATIENCE;
    for (unsigned spins = 1; !member->invited && (spins % SPINS_PER_YIELD || now() < deadline);)
        pause_for(spins++);
    if (!member->invited) {
        lock_bed(&member->bed);
        member->asleep = 1;
        while (!member->invited)
            sleep_in(&member->bed);
        member->asleep = 0;
        unlock_bed(&member->bed);
    }
    member->invited = 0;
}

static THREAD_RESULT serve(void *member)
{
    int self = (Member *)member - pool.members;
    for (;;) {
        await_invitation(member);
        // The caller closes the job and then reads the count, so one of us sees the other's change.
        pool.working++;
        if (pool.open && self < pool.job.threads)
            do_tasks(self);
        pool.working--;
    }
    return 0;
}

static void invite(Member *member)
{
    member->invited = 1;
    if (member->asleep) {
        lock_bed(&member->bed);
        wake_from(&member->bed);
        unlock_bed(&member->bed);
    }
}

// How many threads there are for a job that wants so many. The system may refuse more.
static int recruit(int wanted)
{
    for (; pool.threads < wanted && pool.threads < MAX_THREADS; pool.threads++) {
        Member *member = &pool.members[pool.threads];
        member->invited = member->asleep = 0;
        make_bed(&member->bed);
        if (!start_thread(serve, member, STACK_BYTES))
            break;
    }
    return wanted < pool.threads ? wanted : pool.threads;
}

// Gives 0 if all the tasks are done. Either way, none is running any more.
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
    job.threads = recruit(wanted);
    pool.job = job;
    for (int k = 0; k < job.threads; k++) {
        pool.members[k].next = (long long)job.tasks * k / job.threads;
        pool.members[k].stop = (long long)job.tasks * (k + 1) / job.threads;
    }
    pool.open = 1;
    for (int k = 1; k < job.threads; k++)
        invite(&pool.members[k]);
    int interrupted = do_tasks(0);
    for (int k = 0; interrupted && k < job.threads; k++)
        pool.members[k].next = pool.members[k].stop;
    pool.open = 0;
    for (unsigned spins = 1; pool.working;)
        pause_for(spins++);
    pool.taken = 0;
    return interrupted;
}
