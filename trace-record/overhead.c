/* Measures what the recorder adds to a call, by making the same calls as MPI_ and as PMPI_.
   Run it on one rank, with the recorder preloaded. It leaves a log of 400 MB. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum { ROUNDS = 10, REPEATS = 65536 };
static int out, in;
static MPI_Request requests[2];
static MPI_Status statuses[2];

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
    }
CASES(MPI_)
CASES(PMPI_)

/* Processor time, the kernel's included, which other work on the machine disturbs least. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void read_clock(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
}

/* The nanoseconds that one run takes in the quickest round. A round is long enough to include its share of the
   growth of the log. */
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
    double added = (cost(recorded) - cost(bare)) / calls, clock = 2 * cost(read_clock);
    printf("%-22s %8.0f %8.0f %8.0f\n", name, added, clock, added - clock);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    printf("%-22s %8s %8s %8s\n", "ns a call", "added", "clock", "rest");
    report("Comm_rank", 1, MPI_rank, PMPI_rank);
    report("Allreduce", 1, MPI_allreduce, PMPI_allreduce);
    report("Sendrecv", 1, MPI_sendrecv, PMPI_sendrecv);
    report("Irecv, Isend, Waitall", 3, MPI_halo, PMPI_halo);
    return MPI_Finalize();
}
