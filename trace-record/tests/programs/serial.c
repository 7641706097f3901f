/* With -DLIBRARY, a stand-in for MPI, as serial builds use. Without, a program that calls it. */
int MPI_Init(int *argc, char ***argv);
int MPI_Comm_size(int comm, int *size);

#ifdef LIBRARY
int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Comm_size(int comm, int *size) { return *size = 1, 0; }
#else
int main(void) {
    int size = 0;
    return MPI_Init(0, 0) || MPI_Comm_size(0, &size) || size != 1;
}
#endif
