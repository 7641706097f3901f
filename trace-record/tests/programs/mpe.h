/* Lets fixtures/mpe/workloads.c build without MPE. The cases that are run log nothing by hand. */
typedef char MPE_LOG_BYTES[32];
#define MPE_Describe_info_event(...) (void)0
#define MPE_Describe_info_state(...) (void)0
#define MPE_Describe_state(...) (void)0
#define MPE_Log_event(...) (void)0
#define MPE_Log_get_solo_eventID(...) (void)0
#define MPE_Log_get_state_eventIDs(...) (void)0
#define MPE_Log_pack(...) (void)0
#define MPE_Log_receive(...) (void)0
#define MPE_Log_send(...) (void)0
#define MPE_Log_sync_clocks() (void)0
