/* With -DSTAND_IN, a serial stand-in for MPI. Without, a library that is built on it. */
int MPI_Init(int *argc, char ***argv), MPI_Comm_rank(int comm, int *rank), MPI_Finalize(void);

#ifdef STAND_IN
int MPI_Init(int *argc, char ***argv) { return (void)argc, (void)argv, 0; }
int MPI_Comm_rank(int comm, int *rank) { return *rank = comm, 0; }
int MPI_Finalize(void) { return 0; }
#else
/* When optimised, the first and the last are tail calls. */
int start(void) { return MPI_Init(0, 0); }
int solve(void) {
    int rank = -1;
    MPI_Comm_rank(0, &rank);
    return rank;
}
int stop(void) { return MPI_Finalize(); }
#endif
