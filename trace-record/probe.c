/* Prints, as Rust, what the recorder needs to know of mpi.h; with an argument, Cargo's settings. */
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#if MPI_VERSION < 3
#error "trace-record needs MPI 3 or later"
#endif

#define CONSTANT(name, type, value) printf("pub const %s: %s = %ld;\n", name, type, (long)(value))
#define INT(name) CONSTANT(#name, "c_int", MPI_##name)
#define POINTER(name) CONSTANT(#name, "isize", (intptr_t)MPI_##name)
#define STATUS_FIELD(name) \
    CONSTANT("STATUS_" #name, "usize", offsetof(MPI_Status, MPI_##name) / sizeof(int))

/* Open MPI's predefined handles are the addresses of variables, and MPICH's are numbers. */
#if defined OPEN_MPI
#define IS_OPEN_MPI "true"
#define HANDLE(name, symbol) \
    printf("pub static %s: Predefined = Predefined::address_of(c\"%s\");\n", #name, #symbol)
#elif defined MPICH
#define IS_OPEN_MPI "false"
#define HANDLE(name, symbol) \
    printf("pub static %s: Predefined = Predefined::number(%ld);\n", #name, (long)MPI_##name)
#else
#error "trace-record knows only MPICH, Open MPI and their derivatives"
#endif

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) {
        if (MPI_VERSION >= 4) puts("cargo::rustc-cfg=large_counts");
        return 0;
    }
    puts("pub const IS_OPEN_MPI: bool = " IS_OPEN_MPI ";");
    printf("pub type RawHandle = i%zu;\n", 8 * sizeof(MPI_Comm));
    printf("pub type StatusAlignment = i%zu;\n", 8 * _Alignof(MPI_Status));
    CONSTANT("STATUS_INTS", "usize", sizeof(MPI_Status) / sizeof(int));
    STATUS_FIELD(SOURCE);
    STATUS_FIELD(TAG);
    STATUS_FIELD(ERROR);
    INT(SUCCESS);
    INT(ERR_IN_STATUS);
    INT(ERR_TRUNCATE);
    INT(ERR_OTHER);
    INT(ANY_SOURCE);
    INT(ANY_TAG);
    INT(ROOT);
    INT(THREAD_MULTIPLE);
    INT(MAX_PROCESSOR_NAME);
    POINTER(IN_PLACE);
    POINTER(STATUS_IGNORE);
    HANDLE(COMM_WORLD, ompi_mpi_comm_world);
    HANDLE(COMM_SELF, ompi_mpi_comm_self);
    HANDLE(COMM_NULL, ompi_mpi_comm_null);
    HANDLE(DATATYPE_NULL, ompi_mpi_datatype_null);
    HANDLE(BYTE, ompi_mpi_byte);
    HANDLE(INT64_T, ompi_mpi_int64_t);
    HANDLE(MAX, ompi_mpi_op_max);
    return MPI_STATUS_IGNORE != MPI_STATUSES_IGNORE;
}
