/* More programs with planted problems: `shapes MODE`, on 6 ranks. diagnosis_mpi.rs gives the truth.
   Work is sleep, so that the truth does not depend on free cores. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define IS(name) (!strcmp(mode, name))
enum { RANKS = 6, STEPS = 6, SLOW = 2, BIG = 1 << 20 };
static const char *mode;
static int rank, left, right, x, y, all[RANKS];
static char big[2][BIG];
static MPI_Comm half, ring, bridge;
static MPI_Win window;
static MPI_File file;

static void work(int ms) { usleep(1000 * ms); }
static void send_to(int to) { MPI_Send(&x, 1, MPI_INT, to, 0, WORLD); }
static void receive_from(int from) { MPI_Recv(&y, 1, MPI_INT, from, 0, WORLD, IGNORE); }
static void sum(MPI_Comm comm) { MPI_Allreduce(&x, &y, 1, MPI_INT, MPI_SUM, comm); }

static void exchange(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int done = 0, which;
    if (IS("persistent")) {
        MPI_Recv_init(&all[0], 1, MPI_INT, left, 0, WORLD, &requests[0]);
        MPI_Recv_init(&all[1], 1, MPI_INT, right, 0, WORLD, &requests[1]);
        MPI_Send_init(&x, 1, MPI_INT, left, 0, WORLD, &requests[2]);
        MPI_Send_init(&x, 1, MPI_INT, right, 0, WORLD, &requests[3]);
        MPI_Startall(4, requests), MPI_Waitall(4, requests, statuses);
        for (int i = 0; i < 4; i++) MPI_Request_free(&requests[i]);
        return;
    }
    MPI_Irecv(&all[0], 1, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Irecv(&all[1], 1, MPI_INT, right, 0, WORLD, &requests[1]);
    MPI_Isend(&x, 1, MPI_INT, left, 0, WORLD, &requests[2]);
    MPI_Isend(&x, 1, MPI_INT, right, 0, WORLD, &requests[3]);
    if (IS("waitany")) for (int i = 0; i < 4; i++) MPI_Waitany(4, requests, &which, IGNORE);
    else if (IS("sleepy-poll")) while (MPI_Testall(4, requests, &done, statuses), !done) usleep(500);
    else MPI_Waitall(4, requests, statuses);
}

static void epoch(void) {
    MPI_Group world, neighbours;
    MPI_Comm_group(WORLD, &world), MPI_Group_incl(world, 2, (int[]){left, right}, &neighbours);
    MPI_Win_post(neighbours, 0, window), MPI_Win_start(neighbours, 0, window);
    MPI_Put(&x, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Win_complete(window), MPI_Win_wait(window);
    MPI_Group_free(&neighbours), MPI_Group_free(&world);
}

static void one_slow_rank(void) {
    MPI_Comm copy;
    MPI_Request request;
    work(rank == SLOW ? 90 : 15);
    if (IS("sendrecv")) MPI_Sendrecv(&x, 1, MPI_INT, right, 0, &y, 1, MPI_INT, left, 0, WORLD, IGNORE);
    else if (IS("ssend") && rank == SLOW) for (int i = 1; i < RANKS; i++) receive_from(MPI_ANY_SOURCE);
    else if (IS("ssend")) MPI_Ssend(&x, 1, MPI_INT, SLOW, 0, WORLD);
    else if (IS("scan")) MPI_Scan(&x, &y, 1, MPI_INT, MPI_SUM, WORLD);
    else if (IS("neighbor")) MPI_Neighbor_allgather(&x, 1, MPI_INT, all, 1, MPI_INT, ring);
    else if (IS("subcomm")) sum(half), MPI_Sendrecv_replace(&x, 1, MPI_INT, rank ^ 1, 0, rank ^ 1, 0, WORLD, IGNORE);
    else if (IS("intercomm")) MPI_Barrier(bridge);
    else if (IS("dup")) MPI_Comm_dup(WORLD, &copy), MPI_Comm_free(&copy);
    else if (IS("ibcast")) MPI_Ibcast(&x, 1, MPI_INT, SLOW, WORLD, &request), work(5), MPI_Wait(&request, IGNORE);
    else if (IS("file")) MPI_File_write_at_all(file, 4 * rank, &x, 1, MPI_INT, IGNORE), MPI_File_sync(file), sum(WORLD);
    else if (IS("epoch")) epoch();
    else exchange();
}

static void serve(void) {
    MPI_Status status;
    if (rank != 0) send_to(0), receive_from(0), work(10);
    else for (int i = 1; i < RANKS; i++) {
        MPI_Recv(&y, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        work(20);
        send_to(status.MPI_SOURCE);
    }
}

static void in_turn(void) {
    if (rank > 0) receive_from(left);
    work(25);
    if (rank < RANKS - 1) send_to(right);
    MPI_Barrier(WORLD);
}

/* Even ranks post a large receive and then work, so that it may not move until they come back.
   All ranks have equal work, so the stall alone makes a step longer. */
static void stall(void) {
    MPI_Request request;
    if (rank % 2) work(5), MPI_Ssend(big[0], BIG, MPI_CHAR, rank - 1, 0, WORLD), work(90);
    else MPI_Irecv(big[1], BIG, MPI_CHAR, rank + 1, 0, WORLD, &request), work(90), MPI_Wait(&request, IGNORE), work(5);
    sum(WORLD);
}

static void step(int i) {
    if (IS("two-ranks")) work(rank == SLOW ? 90 : 15), sum(WORLD), work(rank == 4 ? 70 : 15), MPI_Barrier(WORLD);
    else if (IS("slow-and-moving")) work(rank == SLOW ? 90 : 15), sum(WORLD), work(rank == i ? 80 : 15), MPI_Barrier(WORLD);
    else if (IS("slow-and-serial")) work(rank == SLOW ? 120 : 15), sum(WORLD), in_turn();
    else if (IS("once")) work(rank == SLOW && i == 3 ? 400 : 30), exchange();
    else if (IS("most-ranks")) work(rank < 4 ? 90 : 15), sum(WORLD);
    else if (IS("master")) serve();
    else if (IS("stall")) stall();
    else if (IS("moving-halo")) work(rank == i * 5 % RANKS ? 110 : 15), exchange(), sum(WORLD);
    else if (IS("even-halo")) work(120), exchange();
    else if (IS("lock")) {
        work(rank == SLOW ? 5 : 15);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window), MPI_Put(&x, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
        if (rank == SLOW) work(90);
        MPI_Win_unlock(0, window), sum(WORLD);
    } else one_slow_rank();
}

int main(int argc, char **argv) {
    int *exposed;
    MPI_Init(&argc, &argv);
    mode = argv[1];
    MPI_Comm_rank(WORLD, &rank);
    left = (rank + RANKS - 1) % RANKS, right = (rank + 1) % RANKS;
    if (IS("subcomm") || IS("intercomm")) MPI_Comm_split(WORLD, rank % 2, rank, &half);
    if (IS("intercomm")) MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 9, &bridge);
    if (IS("neighbor")) MPI_Cart_create(WORLD, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
    if (IS("epoch") || IS("lock")) MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    if (IS("file")) MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_Barrier(WORLD);
    for (int i = 0; i < STEPS; i++) step(i);
    if (IS("file")) MPI_File_close(&file);
    if (IS("epoch") || IS("lock")) MPI_Win_free(&window);
    return MPI_Finalize();
}
