/* Threaded programs include this for MPE's locks, which they do not need here: the logging calls
   may be made from any thread. Some also declare a pointer to MPE's set of communicators. */
#ifndef TRACE_RECORD_MPE_LOG_THREAD_H
#define TRACE_RECORD_MPE_LOG_THREAD_H
typedef struct CLOG_CommSet CLOG_CommSet_t;
#endif
