/* Marks the phases of a program in the log of trace-record. Link with -ltrace_record. */
#ifndef TRACE_RECORD_H
#define TRACE_RECORD_H

/* The library defines most of MPI's functions, so a linker that drops unused libraries could drop
   MPI itself. One function that only MPI defines keeps it. Define TRACE_RECORD_NO_MPI in a program
   that is built without MPI where mpi.h can be found. */
#if defined __has_include && !defined TRACE_RECORD_NO_MPI
#if __has_include(<mpi.h>)
#include <mpi.h>
__attribute__((used)) static double (*const trace_record_keeps_mpi)(void) = MPI_Wtime;
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Begins a region on this thread. Regions may nest. The log keeps 31 bytes of the name. */
void trace_record_begin(const char *name);

/* Ends this thread's innermost open region of that name. */
void trace_record_end(const char *name);

#ifdef __cplusplus
}
#endif
#endif
