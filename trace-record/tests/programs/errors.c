/* Wrong programs, and correct ones that look alike, for three ranks. The argument says which. */
#include <mpi.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (!strcmp(mode, name))
#define IGNORE MPI_STATUS_IGNORE

static const char *mode;
static int rank, in[8], out[8];
static MPI_Request requests[2];

struct particle { int id[2]; double mass; };

static MPI_Datatype particle_type(void) {
    MPI_Datatype type, ints;
    MPI_Type_contiguous(2, MPI_INT, &ints);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct particle, mass)},
                           (MPI_Datatype[]){ints, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type), MPI_Type_free(&ints);
    return type;
}

static void pass(int count, MPI_Datatype sent, int room, MPI_Datatype received) {
    if (rank == 0) MPI_Send(out, count, sent, 1, 4, WORLD);
    if (rank == 1) MPI_Recv(in, room, received, 0, 4, WORLD, IGNORE); /* receive */
}

static void wrong(void) {
    int next = (rank + 1) % 3, last = (rank + 2) % 3;
    for (int step = 0; IS("ring") && step < 2; step++) {
        MPI_Send(out, 1, MPI_INT, next, 5, WORLD); /* ring */
        MPI_Recv(in, 1, MPI_INT, last, 5, WORLD, IGNORE);
    }
    if (IS("early-root")) {
        if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 5, WORLD, IGNORE);
        MPI_Bcast(out, 1, MPI_INT, 0, WORLD); /* early-root */
        if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 5, WORLD);
    }
    if (IS("root")) MPI_Bcast(out, 1, MPI_INT, rank, WORLD); /* root */
    if (IS("operator")) MPI_Allreduce(out, in, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD); /* operator */
    if (IS("missing") && rank == 2) MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD); /* missing */
    if (IS("gathered")) MPI_Gather(out, 1, MPI_INT, in, 1, MPI_FLOAT, 0, WORLD); /* gathered */
    if (IS("type")) pass(1, MPI_INT, 1, MPI_FLOAT);
    if (IS("struct")) pass(1, particle_type(), 4, MPI_INT);
    if (IS("lost") && rank == 0) MPI_Send(out, 1, MPI_INT, 1, 9, WORLD); /* lost */
    if (IS("leaked") && rank == 1) MPI_Irecv(in, 1, MPI_INT, 0, 9, WORLD, requests); /* leaked */
}

static void correct(void) {
    static char buffer[1024];
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Bsend(out, 1, MPI_INT, (rank + 1) % 3, 1, WORLD);
    MPI_Recv(in, 1, MPI_INT, (rank + 2) % 3, 1, WORLD, IGNORE);
    MPI_Sendrecv(out, 1, MPI_INT, (rank + 1) % 3, 1, in, 1, MPI_INT, (rank + 2) % 3, 1, WORLD, IGNORE);

    if (rank == 1) MPI_Irecv(in + 7, 1, MPI_INT, 0, 9, WORLD, requests), MPI_Request_free(requests);
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 9, WORLD);
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 8, WORLD, requests), MPI_Cancel(requests);
    MPI_Wait(requests, IGNORE);

    if (rank == 0) MPI_Allreduce(MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, WORLD);
    else MPI_Allreduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, WORLD);

    /* Without buffering, the first wildcard would take rank 2's message. */
    if (rank == 2) MPI_Send(out, 1, MPI_INT, 0, 2, WORLD), MPI_Send(out, 1, MPI_INT, 1, 2, WORLD);
    if (rank == 1) MPI_Recv(in, 1, MPI_INT, 2, 2, WORLD, IGNORE), MPI_Send(out, 1, MPI_INT, 0, 2, WORLD);
    if (rank == 0) usleep(200000);
    for (int i = 0; rank == 0 && i < 2; i++) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, IGNORE);

    /* A handle that is freed comes back as another type. */
    MPI_Datatype type = particle_type();
    pass(2, MPI_INT, 1, type), pass(1, type, 16, MPI_PACKED), pass(0, MPI_INT, 1, MPI_FLOAT);
    MPI_Type_free(&type), MPI_Type_vector(2, 1, 2, MPI_FLOAT, &type), MPI_Type_commit(&type);
    pass(1, type, 2, MPI_FLOAT);
    MPI_Barrier(WORLD);
}

__attribute__((noinline)) static void sum(void) { MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD); }

static void stuck(void) {
    if (IS("skipped")) {
        if (rank != 2) sum(); /* skipped */
        for (int step = 0; step < 20; step++) sum();
        MPI_Barrier(WORLD);
    }
    if (IS("lock")) {
        int *cell;
        MPI_Win window;
        MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, WORLD, &cell, &window); /* lock */
        for (int turn = 0; turn < 2; MPI_Barrier(WORLD), turn++) {
            if (rank != turn) continue;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
            MPI_Put(out, 1, MPI_INT, 2, 0, 1, MPI_INT, window), MPI_Win_flush(2, window);
        }
    }
    if (IS("flipped")) {
        MPI_Comm flipped;
        MPI_Comm_split(WORLD, 0, -rank, &flipped); /* flipped */
        if (rank == 0) MPI_Send(out, 1, MPI_INT, 2, 4, WORLD);
        if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 4, flipped, IGNORE);
    }
    if (IS("truncated")) usleep(rank == 1 ? 500000 : 0), pass(8, MPI_INT, 2, MPI_INT), MPI_Barrier(WORLD);
    if (IS("abort") && rank == 2) usleep(500000), MPI_Abort(WORLD, 5); /* abort */
}

/* Both are correct, and one rank is late. */
static void late(void) {
#if MPI_VERSION >= 4
    if (IS("persistent")) {
        MPI_Allreduce_init(out, in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
        MPI_Allreduce_init(out, in + 2, 2, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests + 1);
        if (rank == 2) sleep(5);
        MPI_Start(requests + rank % 2), MPI_Start(requests + 1 - rank % 2);
        MPI_Wait(requests, IGNORE), MPI_Wait(requests + 1, IGNORE);
    }
    if (IS("partitioned") && rank == 0) {
        MPI_Irecv(in, 1, MPI_INT, 1, 1, WORLD, requests);
        MPI_Precv_init(in + 1, 1, 1, MPI_INT, 2, 2, WORLD, MPI_INFO_NULL, requests + 1);
        MPI_Start(requests + 1), MPI_Waitany(2, requests, out, (MPI_Status[1]){0});
        MPI_Send(out, 1, MPI_INT, 1, 3, WORLD), MPI_Wait(requests, IGNORE);
    } else if (IS("partitioned") && rank == 1) {
        MPI_Recv(in, 1, MPI_INT, 0, 3, WORLD, IGNORE), MPI_Send(out, 1, MPI_INT, 0, 1, WORLD);
    } else if (IS("partitioned")) {
        MPI_Psend_init(out, 1, 1, MPI_INT, 0, 2, WORLD, MPI_INFO_NULL, requests);
        MPI_Start(requests), sleep(5), MPI_Pready(0, requests[0]), MPI_Wait(requests, IGNORE);
    }
    /* Two partitioned messages and an ordinary one share a tag, and the sides start them in other orders. */
    if (IS("partitions") && rank < 2) {
        static int whole[6];
        static double halves[2];
        if (rank == 0) {
            MPI_Psend_init(whole, 3, 2, MPI_INT, 1, 7, WORLD, MPI_INFO_NULL, requests);
            MPI_Psend_init(halves, 2, 1, MPI_DOUBLE, 1, 7, WORLD, MPI_INFO_NULL, requests + 1);
        } else {
            MPI_Precv_init(whole, 1, 6, MPI_INT, 0, 7, WORLD, MPI_INFO_NULL, requests);
            MPI_Precv_init(halves, 2, 1, MPI_DOUBLE, 0, 7, WORLD, MPI_INFO_NULL, requests + 1);
        }
        for (int step = 0; step < 3; step++) {
            MPI_Start(requests + rank), MPI_Start(requests + 1 - rank);
            if (rank == 0) {
                MPI_Send(out, 1, MPI_INT, 1, 7, WORLD), MPI_Pready_list(2, (int[]){1, 0}, requests[1]);
                MPI_Pready_range(0, 1, requests[0]), usleep(100000), MPI_Pready(2, requests[0]);
            } else {
                MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
            }
            MPI_Wait(requests, IGNORE), MPI_Wait(requests + 1, IGNORE);
        }
        MPI_Request_free(requests), MPI_Request_free(requests + 1);
    }
#endif
}

int main(int argc, char **argv) {
    mode = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (IS("correct")) correct();
    wrong(), stuck(), late();
    return MPI_Finalize();
}
