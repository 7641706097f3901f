/* MPI as a Python extension uses it, for `gil.py` and `stand_in.py`. */
#include <mpi.h>
#include <unistd.h>

int start(void) {
    int level, rank;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

void work_then_send(int to) {
    usleep(300000);
    MPI_Send(NULL, 0, MPI_INT, to, 0, MPI_COMM_WORLD);
}

void receive(int from) { MPI_Recv(NULL, 0, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
void stop(void) { MPI_Finalize(); }
