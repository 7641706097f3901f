/* Marks the same phases as marks.F90, with MPI if mpi.h can be found. */
#include <assert.h>
#include <mpe.h>

int main(void) {
    int start, end, instant, position = 0, numbers[] = {7, -8};
    double half = 0.5;
    MPE_LOG_BYTES cargo = {0};

    trace_record_begin("whole");
    MPE_Describe_state(1, 2, "own numbers", "red");
#ifdef MPI_VERSION
    MPI_Init(0, 0);
#endif
    MPE_Init_log();
    MPE_Log_get_state_eventIDs(&start, &end), MPE_Log_get_solo_eventID(&instant);
    MPE_Log_event(1, 0, 0), MPE_Log_bare_event(2);

    MPE_Log_pack(cargo, &position, 's', 2, "ab"), MPE_Log_pack(cargo, &position, 'd', 2, numbers);
    MPE_Log_pack(cargo, &position, 'E', 1, &half);
    assert(MPE_Log_pack(cargo, &position, 's', 11, "much longer") == MPE_LOG_PACK_FAIL);
    MPE_Log_event(start, 0, 0);
    trace_record_begin("inner"), MPE_Log_event(instant, 0, 0), trace_record_end("inner");
    MPE_Log_event(end, 0, cargo);

    MPE_Stop_log(), trace_record_begin("unseen"), MPE_Start_log(), trace_record_end("unseen");
    MPE_Describe_info_state(start, end, "solve", "blue", "s=%s a=%d b=%d c=%E");
    MPE_Describe_event(instant, "step", "white");
    MPE_Finish_log("unused");
#ifdef MPI_VERSION
    MPI_Finalize();
#endif
    trace_record_end("whole");
    return 0;
}
