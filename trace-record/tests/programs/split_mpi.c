/* As much of an MPI as a run of one rank needs, laid out as Open MPI 6 is. With -DBACK_END it is
   libopen_mpi, which has the variables. With -DFRONT_END it is libmpi, and else a program. */
#if defined BACK_END
char ompi_mpi_comm_world, ompi_mpi_comm_self, ompi_mpi_comm_null, ompi_request_null;
char ompi_mpi_group_null, ompi_mpi_datatype_null, ompi_mpi_byte, ompi_mpi_int64_t, ompi_mpi_op_max;
#elif defined FRONT_END
#define DEFINE(name, parameters, body) \
    int PMPI_##name parameters { return body, 0; } \
    int MPI_##name parameters __attribute__((weak, alias("PMPI_" #name)));
#define UNUSED __attribute__((unused))
DEFINE(Init, (void), (void)0)
DEFINE(Finalize, (void), (void)0)
DEFINE(Type_size_x, (void), (void)0)
DEFINE(Get_processor_name, (void), (void)0)
DEFINE(Group_free, (void), (void)0)
DEFINE(Barrier, (void), (void)0)
DEFINE(Comm_group, (void *comm, void **group), *group = comm)
DEFINE(Group_rank, (UNUSED void *group, int *rank), *rank = 0)
DEFINE(Group_size, (UNUSED void *group, int *size), *size = 1)
#else
extern char ompi_mpi_comm_world;
int MPI_Init(int *argc, char ***argv), MPI_Barrier(void *comm), MPI_Finalize(void);

int main(void) { return MPI_Init(0, 0) || MPI_Barrier(&ompi_mpi_comm_world) || MPI_Finalize(); }
#endif
