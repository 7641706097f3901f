/* Calls MPI from frames of every shape. Build it with optimisation and without frame pointers. With
   LIBRARY defined it is a library with one function of that name, which the program loads. */
#include <alloca.h>
#include <assert.h>
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>

#define FUNCTION __attribute__((noinline, noclone))
/* This keeps a value in memory, and the call before it from becoming a jump. */
#define USE(pointer) ({ __asm__ volatile("" : : "r"(pointer) : "memory"); })

#ifdef LIBRARY
FUNCTION void LIBRARY(void) {
    char room[ROOM];
    USE(room), MPI_Barrier(MPI_COMM_WORLD), USE(room);
}
#else
static int rank;

FUNCTION static void leaf(void) { MPI_Comm_rank(MPI_COMM_WORLD, &rank), USE(0); }

FUNCTION static void growing(int bytes) {
    char *room = alloca(bytes);
    USE(room), leaf(), USE(room);
}

FUNCTION static void aligned(int bytes) {
    _Alignas(256) char fixed[256];
    char room[bytes];
    USE(fixed), USE(room), growing(bytes), USE(fixed), USE(room);
}

FUNCTION static void recursive(int depth) {
    if (depth > 0) recursive(depth - 1);
    else leaf();
    USE(0);
}

FUNCTION static void *thread(void *unused) { return leaf(), USE(0), unused; }

FUNCTION static int callback(MPI_Comm comm, int key, void *value, void *state) {
    return USE(&comm), USE(&key), USE(value), USE(state), leaf(), USE(0), MPI_SUCCESS;
}

/* Each library is likely to be loaded where the one before it was. */
FUNCTION static void load(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW);
    assert(library);
    ((void (*)(void))dlsym(library, name))();
    dlclose(library), USE(0);
}

int main(int argc, char **argv) {
    MPI_Comm copy;
    pthread_t other;
    int key;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &key);
    for (volatile int bytes = 100; bytes < 2000; bytes *= 10) aligned(bytes);
    recursive(20);
    pthread_create(&other, NULL, thread, NULL), pthread_join(other, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callback, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy), MPI_Comm_set_attr(copy, key, NULL), MPI_Comm_free(&copy);
    load("./first.so", "first"), load("./other.so", "other");
    MPI_Finalize(), USE(0);
    return 0;
}
#endif
