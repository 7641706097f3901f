/* Programs for the sampler. The first argument picks one. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile double sink;
static volatile sig_atomic_t ticks;

static double seconds_on_core(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void burn(double seconds) {
  for (double end = seconds_on_core() + seconds; seconds_on_core() < end;)
    for (int i = 0; i < 100000; i++) sink = sink * 0.5 + 1;
}

static void chemistry(void) { burn(0.5); }
static void nap(void) { usleep(500000); }
static void stuck(void) { pause(); }

static void *helper(void *unused) {
  burn(0.5);
  return unused;
}

/* Computes, sleeps and has a thread compute, each for half a second. */
static void work(void) {
  pthread_t thread;
  chemistry();
  MPI_Barrier(MPI_COMM_WORLD);
  nap();
  MPI_Barrier(MPI_COMM_WORLD);
  pthread_create(&thread, NULL, helper, NULL);
  pthread_join(thread, NULL);
}

static void tick(int signal) { ticks += signal == SIGPROF; }

static int open_descriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 1024; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

/* Prints how often it has noticed a sampler. */
static void notice(void) {
  int noticed = 0, before = open_descriptors(), ends[2];
  char byte;
  noticed += pipe(ends) != 0;
  for (int round = 0; round < 20; round++) {
    noticed += usleep(10000) != 0;
    burn(0.01);
    pid_t child = fork();
    if (child == 0) _exit(0);
    noticed += wait(NULL) != child;
    noticed += wait(NULL) != -1 || errno != ECHILD;
  }
  /* A copy of the descriptor would keep the pipe open. */
  close(ends[1]);
  noticed += read(ends[0], &byte, 1) != 0;
  close(ends[0]);
  noticed += open_descriptors() > before;

  struct itimerval timer = {{0, 10000}, {0, 10000}}, off = {{0, 0}, {0, 0}};
  signal(SIGPROF, tick);
  setitimer(ITIMER_PROF, &timer, NULL);
  burn(0.3);
  setitimer(ITIMER_PROF, &off, NULL);
  noticed += ticks == 0 || ticks > 45;
  printf("noticed %d\n", noticed);
}

/* Has the kernel kill the process if any of its threads makes this system call. */
static void forbid(unsigned call) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) abort();
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter)) abort();
}

int main(int argc, char **argv) {
  int rank;
  if (argc > 2) forbid(strcmp(argv[2], "perf") == 0 ? SYS_perf_event_open : SYS_process_vm_readv);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (strcmp(argv[1], "work") == 0) work();
  if (strcmp(argv[1], "forbid-later") == 0) chemistry(), forbid(SYS_process_vm_readv), work();
  if (strcmp(argv[1], "notice") == 0) notice();
  if (strcmp(argv[1], "nap") == 0 && rank == 1) nap();
  if (strcmp(argv[1], "hang") == 0 && rank == 1) stuck();
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
