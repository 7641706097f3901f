/* Programs that hang, and some that only seem to: `hangs MODE`, on 4 ranks. The tests in
   `record.rs` give the truth, and find the lines by the comments that end them. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define IS(name) (!strcmp(mode, name))
enum { BIG = 4 << 20 };
static const char *mode;
static int rank, x[4], y[4];
static char big[BIG];

static void send_to(int to, int tag) { MPI_Send(x, 1, MPI_INT, to, tag, WORLD); }
static void receive_from(int from, int tag) {
    MPI_Recv(y, 1, MPI_INT, from, tag, WORLD, IGNORE); /* receive */
}
static void sum(MPI_Comm comm) { MPI_Allreduce(x, y, 1, MPI_INT, MPI_SUM, comm); }

static void *listen_for_ever(void *unused) {
    receive_from(MPI_ANY_SOURCE, 99);
    return unused;
}

static void messages(MPI_Comm twin) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int next = (rank + 1) % 4, last = (rank + 3) % 4, done = 0;
    if (IS("tag")) {
        if (rank == 0) send_to(1, 7), receive_from(2, 7);
        if (rank == 1) receive_from(0, 8), send_to(2, 7); /* wrong tag */
        if (rank == 2) receive_from(1, 7), send_to(0, 7);
    } else if (IS("ring")) {
        MPI_Ssend(x, 1, MPI_INT, next, 0, WORLD), receive_from(last, 0);
    } else if (IS("head-to-head") && rank >= 2) {
        MPI_Send(big, BIG, MPI_CHAR, rank ^ 1, 0, WORLD);
        MPI_Recv(big, BIG, MPI_CHAR, rank ^ 1, 0, WORLD, IGNORE);
    } else if (IS("waitall")) {
        MPI_Irecv(y, 1, MPI_INT, last, 1, WORLD, &requests[0]);
        MPI_Isend(x, 1, MPI_INT, next, rank == 1 ? 2 : 1, WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    } else if (IS("communicator")) {
        if (rank == 0) MPI_Send(x, 1, MPI_INT, 3, 5, twin);
        if (rank == 3) receive_from(0, 5);
    } else if (IS("receiver")) {
        if (rank == 0) send_to(2, 5);
        if (rank == 1) MPI_Probe(0, 5, WORLD, IGNORE);
    } else if (IS("one-too-many")) {
        for (int i = 0; i < 4 && rank == 0; i++) receive_from(MPI_ANY_SOURCE, 0);
        if (rank > 0) send_to(0, 0);
    } else if (IS("itself") && rank == 2) {
        receive_from(2, 0);
    } else if (IS("polling") && rank < 2) {
        MPI_Irecv(y, 1, MPI_INT, rank ^ 1, 0, WORLD, &requests[0]);
        while (!done) MPI_Test(&requests[0], &done, IGNORE);
    } else if (IS("testall")) {
        MPI_Irecv(y, 1, MPI_INT, last, rank == 2, WORLD, &requests[0]);
        MPI_Isend(x, 1, MPI_INT, next, 0, WORLD, &requests[1]);
        while (!done) MPI_Testall(2, requests, &done, statuses);
    } else if (IS("sleepy-polling") && rank < 2) {
        while (!done) MPI_Iprobe(rank ^ 1, 0, WORLD, &done, IGNORE), usleep(1000);
    } else if (IS("partial")) {
        if (rank < 2) receive_from(rank ^ 1, 0);
        for (;;) MPI_Sendrecv_replace(x, 1, MPI_INT, rank ^ 1, 0, rank ^ 1, 0, WORLD, IGNORE), usleep(10000);
    }
}

static void collectives(MPI_Comm twin) {
    MPI_Request request;
    MPI_Comm half, inter;
    MPI_Win window;
    int *exposed;
    if (IS("mismatch") && rank == 1) {
        MPI_Barrier(WORLD);
    } else if (IS("root")) {
        MPI_Bcast(big, BIG, MPI_CHAR, rank == 3 ? 3 : 0, WORLD);
    } else if (IS("order")) {
        sum(rank == 2 ? twin : WORLD), sum(rank == 2 ? WORLD : twin);
    } else if (IS("nonblocking")) {
        if (rank == 3) receive_from(0, 0);
        MPI_Ibarrier(WORLD, &request), MPI_Wait(&request, IGNORE);
    } else if (IS("intercommunicator")) {
        MPI_Comm_split(WORLD, rank / 2, 0, &half);
        MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter);
        MPI_Barrier(inter);
        if (rank == 3) pause();
        MPI_Barrier(inter);
    } else if (IS("fence")) {
        MPI_Win_allocate(sizeof x, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
        if (rank != 1) MPI_Win_fence(0, window);
    } else if (IS("outside") && rank == 1) {
        pause();
    } else if (IS("paused")) {
        MPI_Pcontrol(rank != 0), sum(WORLD), MPI_Pcontrol(1);
        if (rank == 2) pause();
    } else if (IS("stopped") && rank == 2) {
        raise(SIGSTOP);
    }
}

/* These go on until they are killed. */
static void healthy(void) {
    pthread_t listener;
    if (IS("listener")) pthread_create(&listener, NULL, listen_for_ever, NULL);
    while (IS("steps") || IS("listener")) usleep(10000), sum(WORLD);
    while (IS("long-steps")) usleep(rank == 1 ? 1400000 : 0), sum(WORLD);
    while (IS("size-limit")) {
        for (int i = 0; i < 20000 && rank == 0; i++) MPI_Barrier(MPI_COMM_SELF);
        usleep(rank == 0 ? 400000 : 0), sum(WORLD);
    }
    while (IS("idle-workers")) {
        if (rank == 0) receive_from(MPI_ANY_SOURCE, 0), send_to(1, 0);
        if (rank == 1) usleep(50000), send_to(0, 0);
        if (rank > 0) receive_from(0, 0);
    }
}

int main(int argc, char **argv) {
    MPI_Comm twin;
    int provided;
    mode = argv[1];
    MPI_Init_thread(&argc, &argv, IS("listener") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_dup(WORLD, &twin);
    for (int i = 0; i < 5; i++) sum(WORLD);
    messages(twin), collectives(twin), healthy();
    if (!(IS("early-finalize") && rank == 3)) sum(WORLD);
    MPI_Finalize();
    return IS("failure") ? 3 : 0;
}
