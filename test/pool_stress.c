// Runs jobs on the pool from three threads at once, and counts how often each task is done. It
// follows pool.c. The counts are not atomic, so a thread sanitizer sees any hand-over that is amiss.

#include <stdio.h>

enum { CALLERS = 3, JOBS = 400, MOST_TASKS = 40 };

static void count(int task, void *const *slots, const int *at)
{
    ((int *)slots[at[0]])[task]++;
    // Even on one core, the others get their turn.
    if (task == 9)
        yield();
}

static int out_of_patience(void *patience)
{
    return --*(int *)patience == 0;
}

static void *call(void *faults)
{
    for (int k = 0; k < JOBS; k++) {
        int counts[MOST_TASKS] = {0}, at[] = {0}, tasks = 1 + k * 7 % MOST_TASKS;
        int patience = k % 11 ? -1 : 2;
        void *slots[] = {counts};
        int stopped = run_job((Job){count, slots, at, tasks, 1 + k % 6, out_of_patience, &patience});
        *(int *)faults += stopped != (patience == 0);
        for (int task = 0; task < MOST_TASKS; task++)
            *(int *)faults += stopped ? counts[task] > 1 : counts[task] != (task < tasks);
        // Now and then, the pool's threads fall asleep.
        if (k % 50 == 0)
            nanosleep(&(struct timespec){0, 1e9 * SPIN_SECONDS * (k / 50 % 8)}, 0);
    }
    return 0;
}

int main(void)
{
    pthread_t callers[CALLERS];
    int faults[CALLERS] = {0}, total = 0;
    prepare_pool();
    for (int k = 0; k < CALLERS; k++)
        pthread_create(&callers[k], 0, call, &faults[k]);
    for (int k = 0; k < CALLERS; k++) {
        pthread_join(callers[k], 0);
        total += faults[k];
    }
    printf("%d faults with %d threads\n", total, pool.threads);
}
