/* Asks, as mpi4py's wheels do, whether MPI has a newer function, and prints the answer. With TOOL
   defined it also holds a profiling tool, which passes its calls on under their PMPI_ names. */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv), PMPI_Init(int *argc, char ***argv);
int MPI_Dims_create(int nodes, int n, int *dims), PMPI_Dims_create(int nodes, int n, int *dims);
int MPI_Finalize(void);
double MPI_Wtime(void);
__attribute__((weak)) int MPI_Send_c(void), MPI_Request_get_status_all(void);

#ifdef TOOL
int MPI_Init(int *argc, char ***argv) { return PMPI_Init(argc, argv); }
int MPI_Dims_create(int nodes, int n, int *dims) { return PMPI_Dims_create(nodes, n, dims); }
#endif

int main(int argc, char **argv) {
    int dims = 0;
    MPI_Init(&argc, &argv);
    MPI_Wtime(), MPI_Dims_create(1, 1, &dims);
    printf("%d %d\n", MPI_Send_c != NULL, MPI_Request_get_status_all != NULL);
    return MPI_Finalize();
}
