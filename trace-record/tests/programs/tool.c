/* Another profiling tool, which needs to see MPI_Init in order to count the calls after it. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int *calls;

int MPI_Init(int *argc, char ***argv) {
    calls = calloc(1, sizeof *calls);
    return PMPI_Init(argc, argv);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    ++*calls;
    return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Finalize(void) {
    printf("the tool saw %d\n", *calls);
    return PMPI_Finalize();
}
