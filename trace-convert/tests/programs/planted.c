/* Programs with one planted problem each: `planted MODE`, on 4 ranks. diagnosis_mpi.rs gives the truth.
   Work is sleep, so that the truth does not depend on free cores. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define IS(name) (!strcmp(mode, name))
enum { STEPS = 10, SLOW = 3, BIG = 4 << 20 };
static const char *mode;
static int rank, x, y, all[4], other[4], ones[4] = {1, 1, 1, 1}, at[4] = {0, 1, 2, 3};
static char big[2 * BIG];

static void work(int ms) { usleep(1000 * ms); }
static void send_to(int to, int tag) { MPI_Send(&x, 1, MPI_INT, to, tag, WORLD); }
static void receive_from(int from, int tag) { MPI_Recv(&y, 1, MPI_INT, from, tag, WORLD, IGNORE); }
static void sum(void) { MPI_Allreduce(&x, &y, 1, MPI_INT, MPI_SUM, WORLD); }

/* Rank 0 is held up by the slow rank, and in turn holds up ranks 1 and 2. */
static void through_rank_0(void) {
    MPI_Request request;
    MPI_Message message;
    int done = 0;
    if (rank == SLOW && (IS("send") || IS("isend"))) MPI_Recv(big, BIG, MPI_CHAR, 0, 0, WORLD, IGNORE);
    else if (rank == SLOW) send_to(0, 0);
    else if (rank != 0) receive_from(0, 1);
    if (rank != 0) return;
    if (IS("send")) MPI_Send(big, BIG, MPI_CHAR, SLOW, 0, WORLD);
    if (IS("isend")) MPI_Isend(big, BIG, MPI_CHAR, SLOW, 0, WORLD, &request), MPI_Wait(&request, IGNORE);
    if (IS("probe")) MPI_Probe(SLOW, 0, WORLD, IGNORE);
    if (IS("iprobe")) while (!done) MPI_Iprobe(SLOW, 0, WORLD, &done, IGNORE);
    if (IS("recv") || IS("probe") || IS("iprobe")) receive_from(SLOW, 0);
    if (IS("mprobe")) MPI_Mprobe(SLOW, 0, WORLD, &message, IGNORE), MPI_Mrecv(&y, 1, MPI_INT, &message, IGNORE);
    if (IS("test")) for (MPI_Irecv(&y, 1, MPI_INT, SLOW, 0, WORLD, &request); !done;) MPI_Test(&request, &done, IGNORE);
    send_to(1, 1), send_to(2, 1);
}

static void one_slow_rank(MPI_Win window) {
    MPI_Request request;
    work(rank == SLOW ? 70 : 10);
    if (IS("allreduce")) sum();
    else if (IS("reduce")) MPI_Reduce(&x, &y, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_Bcast(&y, 1, MPI_INT, 0, WORLD);
    else if (IS("gatherv")) MPI_Gatherv(&x, 1, MPI_INT, all, ones, at, MPI_INT, 0, WORLD), MPI_Bcast(&y, 1, MPI_INT, 0, WORLD);
    else if (IS("scatterv")) MPI_Scatterv(all, ones, at, MPI_INT, &y, 1, MPI_INT, SLOW, WORLD);
    else if (IS("alltoallv")) MPI_Alltoallv(all, ones, at, MPI_INT, other, ones, at, MPI_INT, WORLD);
    else if (IS("iallreduce")) MPI_Iallreduce(&x, &y, 1, MPI_INT, MPI_SUM, WORLD, &request), MPI_Wait(&request, IGNORE);
    else if (IS("fence")) MPI_Put(&x, 1, MPI_INT, (rank + 1) % 4, 0, 1, MPI_INT, window), MPI_Win_fence(0, window);
    else if (!IS("finalize")) through_rank_0();
}

static void step(int i, MPI_Win window) {
    if (IS("balanced")) work(40), sum();
    else if (IS("moving")) work(rank == i % 4 ? 70 : 10), sum();
    else if (IS("serial")) {
        if (rank > 0) receive_from(rank - 1, 0);
        work(20);
        if (rank < 3) send_to(rank + 1, 0);
        sum();
    } else if (IS("phases")) {
        MPI_Send(&x, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
        work(rank == SLOW ? 70 : 10); /* the cause lies between the calls on either side */
        MPI_Recv(&y, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
        work(80);
        sum();
    } else if (IS("paused")) {
        MPI_Pcontrol(0), work(100), sum(), MPI_Pcontrol(1);
        work(rank == SLOW ? 70 : 10), sum();
    } else if (IS("sender-paused")) {
        if (rank == 0) MPI_Pcontrol(i >= 3), work(50), send_to(1, 0);
        if (rank == 1) receive_from(0, 0);
    } else if (IS("hang-tag")) {
        if (rank == 0) send_to(1, 7), receive_from(2, 7);
        if (rank == 1) receive_from(0, 8), send_to(2, 7);
        if (rank == 2) receive_from(1, 7), send_to(0, 7);
        sum();
    } else if (IS("hang-mismatch")) {
        if (i == 5 && rank == 1) MPI_Barrier(WORLD);
        sum();
    } else if (IS("hang-outside")) {
        if (i == 5 && rank == 1) pause();
        sum();
    } else one_slow_rank(window);
}

int main(int argc, char **argv) {
    MPI_Win window = MPI_WIN_NULL;
    int *exposed;
    MPI_Init(&argc, &argv);
    mode = argv[1];
    MPI_Comm_rank(WORLD, &rank);
    if (IS("fence")) MPI_Win_allocate(sizeof x, 1, MPI_INFO_NULL, WORLD, &exposed, &window), MPI_Win_fence(0, window);
    MPI_Barrier(WORLD);
    for (int i = 0; i < STEPS; i++) step(i, window);
    if (IS("fence")) MPI_Win_free(&window);
    return MPI_Finalize();
}
