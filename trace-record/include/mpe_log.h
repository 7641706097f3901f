/* MPE's logging calls, as trace-record provides them. Link with -ltrace_record in place of MPE's
   libraries. Unless noted, each returns MPE_LOG_OK. */
#ifndef TRACE_RECORD_MPE_LOG_H
#define TRACE_RECORD_MPE_LOG_H

#if (defined MPE_NOMPI || defined CLOG_NOMPI) && !defined TRACE_RECORD_NO_MPI
#define TRACE_RECORD_NO_MPI
#endif
#include "trace_record.h"

#define MPE_LOG_OK 0
#define MPE_LOG_LOCKED_OUT 1
#define MPE_LOG_NO_MEMORY 2
#define MPE_LOG_FILE_PROB 3
#define MPE_LOG_NOT_INITIALIZED 4
#define MPE_LOG_PACK_FAIL 5

/* The spellings of older programs. */
#define MPE_Log_OK MPE_LOG_OK
#define MPE_Log_LOCKED_OUT MPE_LOG_LOCKED_OUT
#define MPE_Log_NO_MEMORY MPE_LOG_NO_MEMORY
#define MPE_Log_FILE_PROB MPE_LOG_FILE_PROB
#define MPE_Log_NOT_INITIALIZED MPE_LOG_NOT_INITIALIZED
#define MPE_Log_PACK_FAIL MPE_LOG_PACK_FAIL

/* The cargo of an event. */
#define MPE_LOG_BYTESIZE ((unsigned long)32)
typedef char MPE_LOG_BYTES[MPE_LOG_BYTESIZE];

#ifdef __cplusplus
extern "C" {
#endif

/* The log starts by itself, and ends with MPI_Finalize or the process. It is one file for each rank
   in TRACE_RECORD_DIR, so the name is not used and there is no merged file to name. */
int MPE_Init_log(void);
int MPE_Finish_log(const char *name);
const char *MPE_Log_merged_logfilename(void);
/* 0 before the log starts, then 1, and 2 after MPE_Finish_log. */
int MPE_Initialized_logging(void);

/* These pause and resume the whole log, as MPI_Pcontrol does. */
int MPE_Stop_log(void);
int MPE_Start_log(void);

/* These have nothing to do: the recorder compares clocks and counts threads by itself. */
int MPE_Log_sync_clocks(void);
void MPE_Log_thread_sync(int threads);

/* Unused event numbers. Ranks that ask in the same order get the same. */
int MPE_Log_get_event_number(void);
int MPE_Log_get_state_eventIDs(int *start, int *end);
int MPE_Log_get_solo_eventID(int *event);

/* A state lasts from one event to another, and a lone event is an instant. One rank may describe
   each for all. The colour is an X11 name, and the format says how to read the cargo. */
int MPE_Describe_state(int start, int end, const char *name, const char *color);
int MPE_Describe_info_state(int start, int end, const char *name, const char *color,
                            const char *format);
int MPE_Describe_event(int event, const char *name, const char *color);
int MPE_Describe_info_event(int event, const char *name, const char *color, const char *format);

/* Adds `count` values to the cargo at `*position`, and moves that on. The token is the letter of
   the format: h, d, l, x, X, e or E, or s for a text of `count` bytes. It returns MPE_LOG_PACK_FAIL
   for any other, or if there is no room. */
int MPE_Log_pack(MPE_LOG_BYTES cargo, int *position, char token, int count, const void *values);

/* The cargo is null, or points to MPE_LOG_BYTESIZE bytes. */
int MPE_Log_event(int event, int unused, const char *cargo);
int MPE_Log_info_event(int event, const char *cargo);
int MPE_Log_bare_event(int event);

/* The halves of a message that did not go through MPI, whose own are logged already. */
int MPE_Log_send(int to, int tag, int bytes);
int MPE_Log_receive(int from, int tag, int bytes);

#ifdef MPI_VERSION
/* The same, on a communicator other than the world. */
int MPE_Describe_comm_state(MPI_Comm comm, int start, int end, const char *name, const char *color,
                            const char *format);
int MPE_Describe_comm_event(MPI_Comm comm, int event, const char *name, const char *color,
                            const char *format);
int MPE_Log_comm_event(MPI_Comm comm, int event, const char *cargo);
int MPE_Log_comm_send(MPI_Comm comm, int to, int tag, int bytes);
int MPE_Log_comm_receive(MPI_Comm comm, int from, int tag, int bytes);
#endif

#ifdef __cplusplus
}
#endif
#endif
