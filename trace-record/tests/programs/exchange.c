/* The same calls as exchange.F90. With SOLVER defined, rank 1 makes them in Fortran. */
#include <mpi.h>

void solve(void);

static void solve_in_c(void) {
    MPI_Comm ring;
    MPI_Request requests[2];
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    MPI_File file;
    MPI_Status status, statuses[2];
    int me, peer, out[8] = {0}, in[8], ones[] = {1, 1}, places[] = {0, 4}, two = 2, one = 1;

    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    peer = 1 - me;
    if (me == 0) MPI_Send(out, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
    if (me == 1) MPI_Recv(in, 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &two, &one, 0, &ring);
    MPI_Irecv(in, 8, MPI_INT, peer, 2, ring, requests);
    MPI_Isend(out, 2, MPI_INT, peer, 2, ring, requests + 1);
    MPI_Waitall(2, requests, statuses);
    MPI_Sendrecv(out, 3, MPI_INT, peer, 3, in, 8, MPI_INT, peer, 3, ring, &status);
    MPI_Allreduce(MPI_IN_PLACE, out, 4, MPI_INT, MPI_SUM, ring);
    MPI_Gatherv(out, 1, MPI_INT, in, ones, places, MPI_INT, 0, ring);
    MPI_Alltoallw(out, ones, places, types, in, ones, places, types, ring);
    MPI_Cart_rank(ring, &one, &peer);
    MPI_Comm_size(ring, &peer);
    MPI_File_open(ring, "scratch", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_all(file, out, 2, MPI_INT, &status);
    MPI_File_close(&file);
    MPI_Pcontrol(0);
    MPI_Barrier(ring);
    MPI_Pcontrol(1);
    MPI_Comm_free(&ring);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    void (*solver)(void) = solve_in_c;
#ifdef SOLVER
    int me;
    PMPI_Comm_rank(MPI_COMM_WORLD, &me);
    if (me == 1) solver = solve;
#endif
    solver();
    MPI_Finalize();
    return 0;
}
