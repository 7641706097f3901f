/* Cases for what the analysis reads beside states and messages. The first argument names one. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
static int me, peer, out[16], in[16];
static MPI_Request r[4];
static MPI_Status statuses[4];
static double seconds;

/* Sends this small are complete at once, and so share one handle. */
static void requests(void) {
    MPI_Irecv(in, 4, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, r);
    MPI_Isend(out, 1, MPI_INT, peer, 1, WORLD, r + 1);
    MPI_Isend(out, 2, MPI_INT, peer, 2, WORLD, r + 2);
    MPI_Ibcast(in + 4, 3, MPI_INT, 1, WORLD, r + 3);
    MPI_Waitall(3, r, statuses);
    MPI_Wait(r + 3, IGNORE);
    MPI_Probe(peer, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Recv_init(in, 4, MPI_INT, peer, 2, WORLD, r);
    MPI_Start(r), MPI_Wait(r, IGNORE), MPI_Wait(r, IGNORE);
    MPI_Start(r), MPI_Cancel(r), MPI_Wait(r, IGNORE);
    MPI_Issend(out, 3, MPI_INT, peer, 3, WORLD, r + 1), MPI_Request_free(r + 1);
    MPI_Recv(in, 4, MPI_INT, peer, 3, WORLD, IGNORE);
    PMPI_Request_free(r), PMPI_Barrier(WORLD);
}

/* The window's ranks are the reverse of the world's. */
static void windows(void) {
    MPI_Comm reversed;
    MPI_Group world, other;
    MPI_Win window;
    int *exposed;
    MPI_Comm_split(WORLD, 0, -me, &reversed);
    PMPI_Comm_group(WORLD, &world), MPI_Group_incl(world, 1, &peer, &other);
    MPI_Win_allocate(sizeof in, sizeof(int), MPI_INFO_NULL, reversed, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 2, MPI_INT, me, 0, 2, MPI_INT, window);
    MPI_Put(out, 2, MPI_INT, MPI_PROC_NULL, 0, 2, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, window);
    MPI_Get(in, 3, MPI_INT, me, 0, 3, MPI_INT, window);
    MPI_Win_unlock(me, window);
    MPI_Win_lock(MPI_LOCK_SHARED, me, 0, window);
    MPI_Fetch_and_op(out, in, MPI_INT, me, 0, MPI_SUM, window);
    MPI_Win_unlock(me, window);
    PMPI_Barrier(WORLD);
    MPI_Win_post(other, 0, window), MPI_Win_start(other, 0, window);
    MPI_Win_complete(window), MPI_Win_wait(window);
    MPI_Win_free(&window);
}

/* On three ranks: a line, a ring in which each sends to the next, and a star around rank 2. */
static void neighbors(void) {
    MPI_Comm comm;
    int three = 3, no = 0, next = (me + 1) % 3, last = (me + 2) % 3;
    int counts[] = {1, 2}, places[] = {0, 4}, index[] = {1, 2, 4}, edges[] = {2, 2, 0, 1};
    MPI_Cart_create(WORLD, 1, &three, &no, 0, &comm);
    for (int i = 0; i < 2; i++) MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &last, counts, 1, &next, counts, MPI_INFO_NULL, 0, &comm);
    MPI_Neighbor_alltoallv(out, counts + 1, places, MPI_INT, in, counts + 1, places, MPI_INT, comm);
    MPI_Graph_create(WORLD, 3, index, edges, 0, &comm);
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm);
}

/* On three ranks, of which 0 and 1 are one side. Rank 1 is the root. */
static void sides(void) {
    MPI_Comm side, both;
    MPI_Comm_split(WORLD, me / 2, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, me < 2 ? 2 : 0, 0, &both);
    MPI_Barrier(both);
    MPI_Bcast(in, 2, MPI_INT, me == 0 ? MPI_PROC_NULL : me == 1 ? MPI_ROOT : 1, both);
}

/* Rank 0 polls in three ways at once, and on a null request, until rank 1 sends. */
static void polling(void) {
    int done = 0, found;
    r[1] = MPI_REQUEST_NULL;
    if (me == 1) usleep(1e6 * seconds), MPI_Send(out, 1, MPI_INT, 0, 1, WORLD);
    if (me == 1) return;
    for (MPI_Irecv(in, 1, MPI_INT, 1, 1, WORLD, r); !done; MPI_Test(r, &done, IGNORE)) {
        MPI_Iprobe(MPI_ANY_SOURCE, 2, WORLD, &found, IGNORE);
        MPI_Test(r + 1, &found, IGNORE);
    }
}

static void pauses(void) {
    MPI_Pcontrol(0), MPI_Barrier(WORLD);
    MPI_Pcontrol(2), MPI_Barrier(WORLD);
    MPI_Pcontrol(1), MPI_Barrier(WORLD);
}

/* No data moves, since each call has nobody to move it to. */
static void large(void) {
    MPI_Datatype gibibyte;
    MPI_Type_contiguous(1 << 30, MPI_CHAR, &gibibyte), MPI_Type_commit(&gibibyte);
    MPI_Bcast(out, 5, gibibyte, 0, WORLD);
}

/* One message of 2 GiB and a little, whose pages are all zeros until it arrives. */
static void large_message(void) {
    MPI_Datatype mebibyte;
    void *buffer = calloc(2049, 1 << 20);
    MPI_Type_contiguous(1 << 20, MPI_CHAR, &mebibyte), MPI_Type_commit(&mebibyte);
    if (me == 0) MPI_Send(buffer, 2049, mebibyte, 1, 0, WORLD);
    if (me == 1) MPI_Recv(buffer, 2049, mebibyte, 0, 0, WORLD, IGNORE);
}

/* Says which process to kill, and hangs. */
static void hang(void) {
    printf("%d\n", getpid()), fflush(stdout);
    if (me == 0) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 8, WORLD, IGNORE);
    MPI_Irecv(in, 1, MPI_INT, 0, 9, WORLD, r), MPI_Wait(r, IGNORE);
}

static void quiet(void) { usleep(20000); }

/* Each kind of message is followed by a plain one on its channel, which it must not be taken for. */
static void mpi_4(void) {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Comm made[2];
    MPI_Group world;
    MPI_Isendrecv(out, 1, MPI_INT, peer, 5, in, 1, MPI_INT, peer, 5, WORLD, r), MPI_Wait(r, IGNORE);
    MPI_Isendrecv_replace(in, 2, MPI_INT, peer, 5, peer, 5, WORLD, r), MPI_Wait(r, IGNORE);
    MPI_Sendrecv(out, 3, MPI_INT, peer, 5, in, 4, MPI_INT, peer, 5, WORLD, IGNORE);
    MPI_Allreduce_init(out, in, 2, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, r);
    for (int i = 0; i < 2; i++) MPI_Start(r), MPI_Wait(r, IGNORE);
    MPI_Request_free(r);
    MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, made, r), MPI_Wait(r, IGNORE);
    PMPI_Comm_group(WORLD, &world);
    MPI_Comm_create_from_group(world, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, made + 1);
    for (int i = 0; i < 2; i++) {
        MPI_Sendrecv(out, 4 + i, MPI_INT, peer, 5, in, 8, MPI_INT, peer, 5, made[i], IGNORE);
        PMPI_Comm_free(made + i);
    }
#else
    if (me == 0) puts("MPI 3");
#endif
}

int main(int argc, char **argv) {
#define CASE(name) if (!strcmp(argv[1], #name)) name()
    MPI_Init(&argc, &argv);
    PMPI_Comm_rank(WORLD, &me);
    peer = 1 - me, seconds = argc > 2 ? atof(argv[2]) : 0;
    CASE(requests); CASE(windows); CASE(neighbors); CASE(sides); CASE(polling); CASE(pauses);
    CASE(large); CASE(large_message); CASE(hang); CASE(quiet); CASE(mpi_4);
    return MPI_Finalize();
}
