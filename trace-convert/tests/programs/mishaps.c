/* Preloaded, this stands in for what goes wrong on a cluster. It acts on the files whose path
 * contains MISHAP_FILE, as MISHAP says:
 *
 *   close     closing one loses its data and reports a quota, as on NFS
 *   mmap      mapping one is refused
 *   full      writing to one finds the disk full
 *   cut       the first write to one cuts the file MISHAP_INPUT short
 *   shrink    mapping one cuts it to MISHAP_LENGTH bytes, after its length was asked for
 *   signal    writing to one raises the signal MISHAP_SIGNAL, and waits for it to take effect
 *   ignored   the same, in a program that was started with that signal ignored
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static int is(const char *mishap) { return strcmp(getenv("MISHAP"), mishap) == 0; }

static int strikes(const char *mishap, int descriptor) {
    char link[64], path[4096] = "";
    if (!is(mishap)) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, getenv("MISHAP_FILE"));
}

/* Whatever runs the tests may ignore signals of its own accord. */
__attribute__((constructor)) static void set_disposition(void) {
    if (is("signal") || is("ignored"))
        signal(atoi(getenv("MISHAP_SIGNAL")), is("ignored") ? SIG_IGN : SIG_DFL);
}

int close(int descriptor) {
    int fails = strikes("close", descriptor) && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
    if (!fails || ftruncate(descriptor, 4096) != 0) return REAL(close)(descriptor);
    REAL(close)(descriptor);
    errno = EDQUOT;
    return -1;
}

void *mmap64(void *at, size_t length, int access, int flags, int descriptor, off64_t offset) {
    if (strikes("shrink", descriptor) && truncate(getenv("MISHAP_FILE"), atol(getenv("MISHAP_LENGTH"))) != 0) abort();
    if (!strikes("mmap", descriptor)) return REAL(mmap64)(at, length, access, flags, descriptor, offset);
    errno = ENODEV;
    return MAP_FAILED;
}

ssize_t write(int descriptor, const void *bytes, size_t count) {
    if (strikes("full", descriptor)) {
        errno = ENOSPC;
        return -1;
    }
    if (strikes("cut", descriptor) && truncate(getenv("MISHAP_INPUT"), 0) != 0) abort();
    if (strikes("signal", descriptor) || strikes("ignored", descriptor)) {
        struct sigaction action;
        int number = atoi(getenv("MISHAP_SIGNAL"));
        sigaction(number, NULL, &action);
        raise(number);
        while (action.sa_handler != SIG_IGN) pause();
    }
    return REAL(write)(descriptor, bytes, count);
}
