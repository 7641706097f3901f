/* Has no MPI, and looks for one in both of the usual ways. It fails if it finds one. */
#define _GNU_SOURCE
#include <dlfcn.h>

__attribute__((weak)) int MPI_Init(int *argc, char ***argv);

int main(void) {
    int (*initialized)(int *) = dlsym(RTLD_DEFAULT, "MPI_Initialized"), flag = 1;
    return MPI_Init || (initialized && (initialized(&flag) || flag));
}
