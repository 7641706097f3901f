/* Measures what the recorder adds to a call, by making the same calls through it and past it. Run
   it on one rank, with the recorder preloaded. It leaves a log of 40 MB. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

/* Calls are made from as deep as in a typical solver, since each frame of their path takes time. */
enum { ROUNDS = 10, REPEATS = 65536, DEPTH = 12 };
static int out, in;
static MPI_Request requests[2], pending;
static MPI_Status statuses[2];

#define FUNCTIONS(EACH) \
    EACH(Comm_rank) EACH(Allreduce) EACH(Sendrecv) EACH(Irecv) EACH(Isend) EACH(Waitall) EACH(Test)
#define DECLARE(name) static __typeof__(MPI_##name) *bare_##name;
FUNCTIONS(DECLARE)

/* The recorder also defines the PMPI_ names, so they are taken from the MPI library itself. */
static void find_bare_functions(void) {
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Wtime"), &library);
    void *mpi = dlopen(library.dli_fname, RTLD_LAZY);
#define FIND(name) bare_##name = dlsym(mpi, "PMPI_" #name);
    FUNCTIONS(FIND)
}

#define WORLD MPI_COMM_WORLD
#define CASES(P) \
    static void P##rank(void) { P##Comm_rank(WORLD, &in); } \
    static void P##allreduce(void) { P##Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, WORLD); } \
    static void P##sendrecv(void) { \
        P##Sendrecv(&out, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); \
    } \
    static void P##halo(void) { \
        P##Irecv(&in, 1, MPI_INT, 0, 0, WORLD, requests); \
        P##Isend(&out, 1, MPI_INT, 0, 0, WORLD, requests + 1); \
        P##Waitall(2, requests, statuses); \
    } \
    static void P##test(void) { P##Test(&pending, &in, MPI_STATUS_IGNORE); }
CASES(MPI_)
CASES(bare_)

/* Processor time, the kernel's included, which other work on the machine disturbs least. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* The nanoseconds that one run takes in the quickest round. A round is long enough to include its
   share of the growth of the log. */
static double cost(void (*run)(void)) {
    double least = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int i = 0; i < REPEATS; i++) run();
        double each = (now() - start) / REPEATS;
        if (each < least) least = each;
    }
    return least;
}

static void report(const char *name, int calls, void (*recorded)(void), void (*bare)(void)) {
    printf("%-22s %8.0f\n", name, (cost(recorded) - cost(bare)) / calls);
}

__attribute__((noinline)) static void report_from(int depth) {
    if (depth > 0) {
        report_from(depth - 1);
        __asm__ volatile(""); /* This keeps the call from becoming a jump. */
        return;
    }
    printf("%-22s %8s\n", "call", "ns added");
    report("Comm_rank", 1, MPI_rank, bare_rank);
    report("Allreduce", 1, MPI_allreduce, bare_allreduce);
    report("Sendrecv", 1, MPI_sendrecv, bare_sendrecv);
    report("Irecv, Isend, Waitall", 3, MPI_halo, bare_halo);
    MPI_Irecv(&in, 1, MPI_INT, 0, 1, WORLD, &pending);
    report("Test that fails", 1, MPI_test, bare_test);
    MPI_Cancel(&pending), MPI_Wait(&pending, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    find_bare_functions();
    report_from(DEPTH);
    return MPI_Finalize();
}
