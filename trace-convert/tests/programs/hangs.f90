! Rank 0 waits for a message, and the others in a barrier. `record.rs` knows the lines of both.
module solver
  use mpi_f08
  implicit none
contains
  subroutine step(comm)
    type(MPI_Comm), intent(in) :: comm
    integer :: rank, value, error
    call MPI_Comm_rank(comm, rank)
    value = 0
    if (rank == 0) call MPI_Recv(value, 1, MPI_INTEGER, 1, 0, comm, MPI_STATUS_IGNORE)
    call MPI_Barrier(comm, error)
  end subroutine
end module

program hangs
  use solver
  implicit none
  call MPI_Init()
  call step(MPI_COMM_WORLD)
  call MPI_Finalize()
end program
