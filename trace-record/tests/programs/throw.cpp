// An error handler that throws, as MPI::ERRORS_THROW_EXCEPTIONS does.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <stdexcept>

static void raise(MPI_Comm *, int *, ...) { throw std::runtime_error("an error"); }

int main(int argc, char **argv) {
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(raise, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(&argc, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (const std::exception &error) {
        std::printf("caught %s\n", error.what());
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
