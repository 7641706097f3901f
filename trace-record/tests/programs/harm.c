/* Programs that a recorder could harm: `harm MODE [NUMBER...]`. Each prints what the tests in
   `harm.rs` and `hosts.rs` compare with an unrecorded run. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define IS(name) (!strcmp(mode, name))
static const char *mode;
static int rank, size, numbers[2];

static void say(const char *text) {
    if (rank == 0) puts(text), fflush(stdout);
}

static void exchange(MPI_Comm comm, int peer, int times) {
    for (int i = 0, x = 0; i < times; i++)
        MPI_Sendrecv_replace(&x, 1, MPI_INT, peer, 0, peer, 0, comm, IGNORE);
}

/* Its first call is the one that a collective call of the recorder's would be matched with. */
static void sum(void) {
    long one[2] = {1, 1}, sums[2];
    MPI_Allreduce(one, sums, 2, MPI_LONG, MPI_SUM, WORLD);
    if (rank == 0) printf("the sum is %ld\n", sums[0]);
}

/* The upper half of the ranks exchange messages for so many seconds, and the others wait. */
static void busy_elsewhere(void) {
    for (int i = 0; rank >= size / 2 && i < 20 * numbers[0]; i++) usleep(50000), exchange(WORLD, rank ^ 1, 1);
    MPI_Barrier(WORLD);
    say("finished");
}

static int send_stop(MPI_Comm comm, int key, void *value, void *extra) {
    (void)comm, (void)key, (void)value, (void)extra;
    return MPI_Send(NULL, 0, MPI_INT, 1, 9, WORLD);
}

/* A library tells its server rank to stop from inside MPI_Finalize. */
static void stop_from_finalize(MPI_Comm comm) {
    int key;
    if (rank == 0) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_stop, &key, NULL);
        MPI_Comm_set_attr(comm, key, NULL);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 9, WORLD, IGNORE);
        puts("stopped"), fflush(stdout);
    }
}

static void on_fiber(void) {
    MPI_Comm copy;
    exchange(WORLD, rank ^ 1, 1);
    MPI_Barrier(WORLD);
    if (numbers[1]) MPI_Comm_dup(WORLD, &copy), MPI_Comm_free(&copy);
}

/* Calls MPI from a user-level thread that has so many KiB of stack, between two guard pages. */
static void fiber(void) {
    static ucontext_t home, other;
    size_t guard = 1 << 16, room = numbers[0] << 10;
    char *stack = mmap(NULL, room + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + guard, room, PROT_READ | PROT_WRITE);
    on_fiber();
    getcontext(&other);
    other.uc_stack.ss_sp = stack + guard, other.uc_stack.ss_size = room, other.uc_link = &home;
    makecontext(&other, on_fiber, 0);
    swapcontext(&home, &other);
    say("done");
}

static jmp_buf recovery;
static void jump(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    longjmp(recovery, 1);
}

static void leave_by_longjmp(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (!setjmp(recovery)) MPI_Send(&rank, 1, MPI_INT, 99, 0, WORLD);
    MPI_Barrier(WORLD);
    say("recovered");
}

/* Keeps so many receives pending, each of a size that tells it from its neighbours. */
static void many_requests(void) {
    int count = numbers[0], index, done = 0, source = IS("wildcards") ? MPI_ANY_SOURCE : 0;
    static char out[8], in[8];
    MPI_Request *requests = malloc(count * sizeof *requests);
    for (int i = 0; i < count; i++) MPI_Irecv(in, 8, MPI_CHAR, source, 1, WORLD, &requests[i]);
    for (int i = 0; i < numbers[1]; i++) {
        if (IS("testany")) MPI_Testany(count, requests, &index, &done, IGNORE);
        MPI_Send(out, i % 7, MPI_CHAR, 0, 1, WORLD);
        if (IS("waitany")) MPI_Waitany(count, requests, &index, IGNORE);
        for (done = IS("waitany"); !done;) MPI_Testany(count, requests, &index, &done, IGNORE);
        MPI_Irecv(in, 8, MPI_CHAR, source, 1, WORLD, &requests[index]);
    }
    for (int i = 0; i < count; i++) MPI_Send(out, i % 7, MPI_CHAR, 0, 1, WORLD);
    for (int i = count; i--;) MPI_Wait(&requests[i], IGNORE);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss >> 10);
    free(requests);
}

/* Both ranks wait for any of many messages that the other never sends. */
static void wait_in_vain(void) {
    enum { COUNT = 200 };
    MPI_Request requests[COUNT];
    int index, done = 0;
    for (int i = 0; i < COUNT; i++) MPI_Irecv(&size, 1, MPI_INT, rank ^ 1, i, WORLD, &requests[i]);
    if (IS("waitany-hang")) MPI_Waitany(COUNT, requests, &index, IGNORE);
    while (!done) MPI_Testany(COUNT, requests, &index, &done, IGNORE);
}

static void poll_and_ask(void) {
    for (int found = 0; !found; usleep(200)) {
        MPI_Comm_rank(WORLD, &rank);
        if (rank == 0) MPI_Iprobe(1, 0, WORLD, &found, IGNORE);
    }
}

/* Makes many calls, and then writes a result of so many KiB. */
static void fill(void) {
    static char block[1024];
    exchange(WORLD, rank ^ 1, 150000);
    MPI_Barrier(WORLD);
    FILE *result = fopen("result", "a");
    for (int i = 0; rank == 0 && i < numbers[0]; i++) fwrite(block, sizeof block, 1, result);
    say(ferror(result) || fclose(result) ? "lost" : "saved");
}

/* Lowers `ulimit -f` once the log has started, and then makes many calls. */
static void limit_files(void) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
    for (int i = 0; i < 30000; i++) MPI_Barrier(WORLD);
    say("done");
}

/* Closes the log, and gives its descriptor's number to a file of the program's own. */
static void reuse_descriptor(void) {
    char link[64], target[4096];
    int own = open("result", O_CREAT | O_RDWR | O_TRUNC, 0600);
    for (int descriptor = 3; descriptor < 256; descriptor++) {
        sprintf(link, "/proc/self/fd/%d", descriptor);
        memset(target, 0, sizeof target);
        if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, ".clog2")) dup2(own, descriptor);
    }
    exchange(WORLD, 0, 5000);
    printf("%ld bytes\n", (long)lseek(own, 0, SEEK_END));
}

static void lose_the_log(void) {
    exchange(WORLD, 0, 100);
    if (truncate("trace/rank0.clog2", 0) == 0) exchange(WORLD, 0, 100);
    say("done");
}

/* Takes all the memory that there is, and then makes a call from a new place. */
static void use_all_memory(void) {
    struct rlimit before, none;
    void *blocks = NULL;
    exchange(WORLD, 0, 1);
    getrlimit(RLIMIT_AS, &before);
    none = before, none.rlim_cur = 1;
    setrlimit(RLIMIT_AS, &none);
    for (size_t bytes = 4096; bytes >= sizeof blocks; bytes -= sizeof blocks)
        for (void **block; (block = malloc(bytes));) *block = blocks, blocks = block;
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_size(WORLD, &size);
    setrlimit(RLIMIT_AS, &before);
    say("done");
}

static void note_class(MPI_Comm *comm, int *code, ...) {
    MPI_Error_class(*code, &numbers[0]), (void)comm;
}

/* A persistent receive is too small for a message that is already there. */
static void truncate_persistent(void) {
    int two[2] = {0}, class;
    MPI_Request request;
    MPI_Errhandler handler;
    MPI_Status *volatile none = MPI_STATUSES_IGNORE;
    MPI_Comm_create_errhandler(note_class, &handler), MPI_Comm_set_errhandler(WORLD, handler);
    if (rank == 1) MPI_Send(two, 2, MPI_INT, 0, 0, WORLD);
    if (rank != 0) return;
    MPI_Probe(1, 0, WORLD, IGNORE);
    MPI_Recv_init(two, 1, MPI_INT, 1, 0, WORLD, &request), MPI_Start(&request);
    MPI_Error_class(MPI_Waitall(1, &request, none), &class);
    printf("returned %d, raised %d, freed %d\n", class, numbers[0], request == MPI_REQUEST_NULL);
}

static void *post_and_wait(void *comm) {
    enum { EACH = 8 };
    int in[EACH];
    MPI_Request requests[2 * EACH];
    MPI_Status statuses[2 * EACH];
    for (int i = 0; i < 2000; i++) {
        for (int k = 0; k < EACH; k++) MPI_Irecv(&in[k], 1, MPI_INT, 0, k, *(MPI_Comm *)comm, &requests[k]);
        for (int k = 0; k < EACH; k++) MPI_Isend(&i, 1, MPI_INT, 0, k, *(MPI_Comm *)comm, &requests[EACH + k]);
        MPI_Waitall(2 * EACH, requests, statuses);
    }
    return NULL;
}

static void on_two_threads(MPI_Comm comms[2]) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, post_and_wait, &comms[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL), MPI_Comm_free(&comms[i]);
}

/* With a number, the world is started too, with a lower level of threads than the session. */
static int sessions(void) {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Session session;
    MPI_Info info;
    MPI_Group all, own;
    MPI_Comm comm, comms[2];
    char level[64] = "";
    int length = sizeof level, is_set;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    if (numbers[0]) MPI_Init(NULL, NULL);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    exchange(comm, rank ^ 1, 3);
    MPI_Info_free(&info), MPI_Session_get_info(session, &info);
    MPI_Info_get_string(info, "thread_level", &length, level, &is_set);
    if (numbers[0] && !strcmp(level, "MPI_THREAD_MULTIPLE")) {
        MPI_Group_from_session_pset(session, "mpi://SELF", &own);
        for (int i = 0; i < 2; i++)
            MPI_Comm_create_from_group(own, i ? "a" : "b", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[i]);
        on_two_threads(comms);
        MPI_Group_free(&own);
    }
    say("done");
    MPI_Comm_free(&comm), MPI_Group_free(&all), MPI_Info_free(&info);
    if (numbers[0]) MPI_Finalize();
    return MPI_Session_finalize(&session);
#else
    return puts("no sessions") < 0;
#endif
}

/* Over TCP, MPICH 4.0 often hangs in MPI_Finalize, recorded or not: closing an endpoint waits for a
   peer that may already be in the launcher's barrier. This takes the place of UCX's function, and
   leaves the endpoints to be closed after that barrier. */
#ifdef MPICH
void *ucp_disconnect_nb(void *endpoint) { return (void)endpoint, NULL; }
#endif

int main(int argc, char **argv) {
    int level;
    mode = argv[1];
    for (int i = 2; i < argc && i < 4; i++) numbers[i - 2] = atoi(argv[i]);
    if (IS("sessions")) return sessions();
    /* As after a bad option. The others never get out of MPI_Init. */
    if (IS("exit-early") && getenv("PMI_RANK") && atoi(getenv("PMI_RANK")) == 1) return 0;
    if (IS("threads")) MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    else MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);

    if (IS("sum")) sum();
    if (IS("echo")) say(argv[argc - 1]);
    if (IS("busy-elsewhere")) busy_elsewhere();
    if (IS("stop-from-finalize")) stop_from_finalize(numbers[0] ? WORLD : MPI_COMM_SELF);
    if (IS("fiber")) fiber();
    if (IS("longjmp")) leave_by_longjmp();
    if (IS("wildcards") || IS("waitany") || IS("testany")) many_requests();
    if (IS("waitany-hang") || IS("testany-hang")) wait_in_vain();
    if (IS("deadlock")) MPI_Recv(NULL, 0, MPI_INT, rank ^ 1, 0, WORLD, IGNORE);
    if (IS("outside")) sleep(rank == 1 ? 600 : 0), MPI_Barrier(WORLD);
    if (IS("ask")) poll_and_ask();
    if (IS("fill")) fill();
    if (IS("small-files")) limit_files();
    if (IS("reuse-descriptor")) reuse_descriptor();
    if (IS("lose-log")) lose_the_log();
    if (IS("truncate-persistent")) truncate_persistent();
    if (IS("no-memory")) use_all_memory();
    if (IS("idle")) sleep(numbers[0]), (void)!system("grep wchar /proc/$PPID/io");
    if (IS("threads")) {
        MPI_Comm comms[2];
        for (int i = 0; i < 2; i++) MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
        on_two_threads(comms);
        say("done");
    }
    return MPI_Finalize();
}
