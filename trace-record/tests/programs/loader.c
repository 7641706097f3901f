/* Links no MPI, and runs the main function of a library that does, loaded as Python loads one. */
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) return 1;
    int (*run)(int, char **) = (int (*)(int, char **))dlsym(library, "main");
    return run(argc - 1, argv + 1);
}
