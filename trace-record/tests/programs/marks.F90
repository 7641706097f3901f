! Marks the same phases as marks.c, with MPI if WITH_MPI is defined.
program marks
#ifdef WITH_MPI
  use mpi
#endif
  implicit none
  include 'mpe_logf.h'
  integer :: start, finish, instant, position, error
  character(32) :: cargo
  character(10) :: padded

  call trace_record_begin('whole')
  error = MPE_Describe_state(1, 2, 'own numbers', 'red')
#ifdef WITH_MPI
  call MPI_Init(error)
#endif
  error = MPE_Init_log()
  error = MPE_Log_get_state_eventIDs(start, finish)
  error = MPE_Log_get_solo_eventID(instant)
  error = MPE_Log_event(1, 0, ' ')
  error = MPE_Log_bare_event(2)

  position = 0
  error = MPE_Log_pack(cargo, position, 's', 2, 'ab')
  error = MPE_Log_pack(cargo, position, 'd', 2, [7, -8])
  error = MPE_Log_pack(cargo, position, 'E', 1, 0.5d0)
  error = MPE_Log_event(start, 0, '')
  padded = 'inner'
  call trace_record_begin(padded)
  error = MPE_Log_event(instant, 0, '')
  call trace_record_end('inner')
  error = MPE_Log_event(finish, 0, cargo)

  error = MPE_Stop_log()
  call trace_record_begin('unseen')
  error = MPE_Start_log()
  call trace_record_end('unseen')
  error = MPE_Describe_info_state(start, finish, 'solve', 'blue', 's=%s a=%d b=%d c=%E')
  error = MPE_Describe_event(instant, 'step', 'white')
  error = MPE_Finish_log('unused')
#ifdef WITH_MPI
  call MPI_Finalize(error)
#endif
  call trace_record_end('whole')
end program
