/* Runs whose logs have gaps. Rank 1 is slow in each, and the mode says what else happens. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (!strcmp(mode, name))

static const char *mode;
static int rank, value, sum;

static void mark(const char *function, const char *name) {
    ((void (*)(const char *))dlsym(RTLD_DEFAULT, function))(name);
}

/* Twenty steps of many calls, of which the last ten have the slow rank, and then a deadlock. */
static void turn_slow(void) {
    for (int step = 0; step < 20; step++) {
        usleep(rank == 1 && step >= 10 ? 300000 : 10000);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_MAX, WORLD);
        for (int i = 0; i < 2000; i++) MPI_Comm_rank(WORLD, &rank);
        for (int i = 0; i < (step < 10 ? 15000 : 100); i++) MPI_Barrier(MPI_COMM_SELF);
        MPI_Sendrecv(&value, 1, MPI_INT, 1 - rank, 1, &sum, 1, MPI_INT, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    mode = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (IS("long")) turn_slow();
    if (IS("failed") && rank == 1) MPI_Send(NULL, 1, MPI_INT, 0, 1, WORLD);
    if (IS("failed") && rank == 0) MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_OP_NULL, WORLD);
    for (int i = 0; IS("unended") && i < 70000; i++) mark("trace_record_begin", "step");
    for (int step = 0; step < 12; step++) {
        const char *phase = step % 2 ? "ocean_model::baroclinic_solver::corrector"
                                     : "ocean_model::baroclinic_solver::predictor";
        if (IS("names")) mark("trace_record_begin", phase);
        usleep(rank ? 100000 : 10000);
        if (IS("names")) mark("trace_record_end", phase);
        int pauses = IS("paused") && rank == 1 && step == 2;
        if (pauses) MPI_Pcontrol(0);
        if (rank) MPI_Send(&value, 1, MPI_INT, 0, 1, WORLD);
        else MPI_Recv(&value, 1, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        if (pauses) MPI_Pcontrol(1);
    }
    return MPI_Finalize();
}
