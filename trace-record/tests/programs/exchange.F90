! The same calls as exchange.c, through mpif.h (BINDING=1), mpi (2) or mpi_f08 (3). With SOLVER
! defined it is only the subroutine, for exchange.c to call.
#if BINDING == 3
#define HANDLE(kind) type(kind)
#define STATUS type(MPI_Status) :: status
#else
#define HANDLE(kind) integer
#define STATUS integer :: status(MPI_STATUS_SIZE)
#endif

subroutine solve() bind(c)
#if BINDING == 2
  use mpi
#elif BINDING == 3
  use mpi_f08
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
  HANDLE(MPI_Comm) :: ring
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Datatype) :: types(2)
  HANDLE(MPI_File) :: file
  STATUS
  integer :: me, peer, error, out(8), ones(2), places(2)
  integer, asynchronous :: in(8)

  out = 0
  ones = 1
  places = [0, 4]
  types = MPI_INTEGER
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  peer = 1 - me
  if (me == 0) call MPI_Send(out, 1, MPI_INTEGER, 1, 1, MPI_COMM_WORLD, error)
  if (me == 1) call MPI_Recv(in, 8, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status, error)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [2], [.true.], .false., ring, error)
  call MPI_Irecv(in, 8, MPI_INTEGER, peer, 2, ring, requests(1), error)
  call MPI_Isend(out, 2, MPI_INTEGER, peer, 2, ring, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Sendrecv(out, 3, MPI_INTEGER, peer, 3, in, 8, MPI_INTEGER, peer, 3, ring, status, error)
  call MPI_Allreduce(MPI_IN_PLACE, out, 4, MPI_INTEGER, MPI_SUM, ring, error)
  call MPI_Gatherv(out, 1, MPI_INTEGER, in, ones, places, MPI_INTEGER, 0, ring, error)
  call MPI_Alltoallw(out, ones, places, types, in, ones, places, types, ring, error)
  call MPI_Cart_rank(ring, [1], peer, error)
  call MPI_Comm_size(ring, peer, error)
  call MPI_File_open(ring, 'scratch', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
  call MPI_File_write_all(file, out, 2, MPI_INTEGER, status, error)
  call MPI_File_close(file, error)
  call MPI_Pcontrol(0)
  call MPI_Barrier(ring, error)
  call MPI_Pcontrol(1)
  call MPI_Comm_free(ring, error)
end subroutine

#ifndef SOLVER
program exchange
#if BINDING == 2
  use mpi
#elif BINDING == 3
  use mpi_f08
#endif
  implicit none
  interface
    subroutine solve() bind(c)
    end subroutine
  end interface
  integer :: error

  call MPI_Init(error)
  call solve()
  call MPI_Finalize(error)
end program
#endif
