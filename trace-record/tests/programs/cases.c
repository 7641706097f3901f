/* The first argument names the case. Each checks its own results. Within a channel, no two
   messages have the same size, so that a wrong pairing shows. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
enum { ROOM = 256 };
static int me, ranks;
static char out[ROOM], in[8][ROOM];

static void send_sizes(int first, int last, int tag) {
    for (int size = first; size <= last; size++) MPI_Send(out, size, MPI_CHAR, 1, tag, WORLD);
}

static void post(int slot, int source, int tag, MPI_Request *requests) {
    MPI_Irecv(in[slot], ROOM, MPI_CHAR, source, tag, WORLD, requests + slot);
}

static void expect_size(MPI_Status *status, int expected) {
    int size;
    MPI_Get_count(status, MPI_CHAR, &size);
    assert(size == expected);
}

/* Rank 1 completes its receives in another order than it posted them. */
static void order(void) {
    if (me == 0) {
        send_sizes(1, 3, 0);
        send_sizes(4, 4, 7);
        send_sizes(5, 7, 0);
        MPI_Barrier(WORLD);
        send_sizes(8, 12, 0);
        return;
    }
    MPI_Request r[4];
    MPI_Message first, second;
    MPI_Status status;
    int flag;
    post(0, 0, 0, r), post(1, 0, 0, r);
    MPI_Recv(in[2], ROOM, MPI_CHAR, 0, 0, WORLD, &status), expect_size(&status, 3);
    MPI_Wait(r + 1, IGNORE), MPI_Wait(r, IGNORE);

    /* The first wildcard proves to be of another channel, and the second of the same. */
    post(0, 0, MPI_ANY_TAG, r), post(1, MPI_ANY_SOURCE, 0, r), post(2, 0, 0, r), post(3, 0, 0, r);
    for (int i = 3; i >= 0; i--) MPI_Wait(r + i, &status), expect_size(&status, 4 + i);

    post(0, 0, 0, r), post(1, 0, 0, r);
    MPI_Cancel(r);
    MPI_Barrier(WORLD);
    MPI_Wait(r + 1, IGNORE), MPI_Wait(r, &status);
    MPI_Test_cancelled(&status, &flag), assert(flag);

    MPI_Mprobe(0, 0, WORLD, &first, IGNORE);
    do MPI_Improbe(MPI_ANY_SOURCE, 0, WORLD, &flag, &second, IGNORE); while (!flag);
    post(0, 0, 0, r);
    MPI_Cancel(r); /* too late, or else it is posted again */
    MPI_Wait(r, &status), MPI_Test_cancelled(&status, &flag);
    if (flag) MPI_Recv(in[0], ROOM, MPI_CHAR, 0, 0, WORLD, IGNORE);
    MPI_Recv(in[0], ROOM, MPI_CHAR, 0, 0, WORLD, IGNORE);
    MPI_Imrecv(in[1], ROOM, MPI_CHAR, &second, r), MPI_Wait(r, IGNORE);
    MPI_Mrecv(in[2], ROOM, MPI_CHAR, &first, &status), expect_size(&status, 9);
}

/* Completes four requests with the `way`th kind of wait or test. */
static void complete(int way, MPI_Request *r, MPI_Status *given) {
    int flag = 0, index = 0, indices[4];
    MPI_Status *one = given ? given : IGNORE, *all = given ? given : MPI_STATUSES_IGNORE;
    switch (way) {
    case 0: for (int i = 4; i--;) MPI_Wait(r + i, one); break;
    case 1: for (int i = 4; i--;) do MPI_Test(r + i, &flag, one), usleep(50); while (!flag); break;
    case 2: MPI_Waitall(4, r, all); break;
    case 3: do MPI_Testall(4, r, &flag, all), usleep(50); while (!flag); break;
    case 4: do MPI_Waitany(4, r, &index, one); while (index != MPI_UNDEFINED); break;
    case 5: do MPI_Testany(4, r, &index, &flag, one), usleep(50); while (!flag || index >= 0); break;
    case 6: do MPI_Waitsome(4, r, &index, indices, all); while (index != MPI_UNDEFINED); break;
    case 7: do MPI_Testsome(4, r, &index, indices, all), usleep(50); while (index >= 0); break;
    }
}

static void completions(void) {
    static char buffer[1 << 16];
    MPI_Request r[4], kept[4];
    MPI_Status statuses[4];
    int peer = 1 - me;
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Recv_init(in[4], ROOM, MPI_CHAR, MPI_PROC_NULL, 1, WORLD, kept);
    MPI_Recv_init(in[5], ROOM, MPI_CHAR, peer, 1, WORLD, kept + 1);
    MPI_Ssend_init(out, 99, MPI_CHAR, peer, 1, WORLD, kept + 2);
    MPI_Send_init(out, 98, MPI_CHAR, MPI_PROC_NULL, 1, WORLD, kept + 3);
    for (int i = 0; i < 16; i++) {
        MPI_Ibsend(out, 2 * i, MPI_CHAR, peer, 0, WORLD, r);
        post(1, peer, 0, r), post(3, MPI_ANY_SOURCE, 0, r);
        MPI_Issend(out, 2 * i + 1, MPI_CHAR, peer, 0, WORLD, r + 2);
        complete(i / 2, r, i % 2 ? statuses : NULL);
        MPI_Start(kept), MPI_Startall(3, kept + 1);
        complete(i / 2, kept, i % 2 ? statuses : NULL);
    }
    MPI_Waitall(4, kept, MPI_STATUSES_IGNORE); /* all inactive */
    for (int i = 0; i < 4; i++) MPI_Request_free(kept + i);
    MPI_Recv(in[0], 1, MPI_CHAR, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Sendrecv_replace(in[0], 77, MPI_CHAR, peer, 0, peer, 0, WORLD, IGNORE);
#if MPI_VERSION >= 4
    MPI_Sendrecv_c(out, 78, MPI_CHAR, peer, 0, in[0], ROOM, MPI_CHAR, peer, 0, WORLD, IGNORE);
#else
    MPI_Sendrecv(out, 78, MPI_CHAR, peer, 0, in[0], ROOM, MPI_CHAR, peer, 0, WORLD, IGNORE);
#endif
}

static void collectives(void) {
    int a[8] = {me + 1}, b[8], counts[] = {1, 2}, offsets[] = {0, 2};
    MPI_Request request;
    MPI_Bcast(b, 3, MPI_INT, 1, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, a, 2, MPI_INT, MPI_SUM, WORLD), assert(a[0] == 3);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b, 4, MPI_INT, WORLD);
    if (me) MPI_Gatherv(a, 2, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, WORLD);
    else MPI_Gatherv(MPI_IN_PLACE, 9, MPI_DATATYPE_NULL, b, counts, offsets, MPI_INT, 0, WORLD);
    MPI_Scatterv(a, me ? NULL : counts, offsets, me ? MPI_DATATYPE_NULL : MPI_INT, b, counts[me],
                 MPI_INT, 0, WORLD);
    MPI_Reduce(a, b, 0, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Ibcast(b, 5, MPI_INT, 0, WORLD, &request), MPI_Wait(&request, IGNORE);
}

static void files(void) {
    MPI_File file;
    MPI_Request request;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(WORLD, "scratch", mode, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 0, out, 10, MPI_INT, IGNORE);
    MPI_File_iwrite_at(file, 40, out, 5, MPI_INT, &request), MPI_Wait(&request, IGNORE);
    MPI_File_read_at(file, 50, in[0], 100, MPI_CHAR, IGNORE);
    MPI_File_close(&file);
}

static void ring(MPI_Comm comm, int size) {
    int rank, members;
    char got[ROOM];
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &members);
    MPI_Sendrecv(out, size, MPI_CHAR, (rank + 1) % members, 0, got, ROOM, MPI_CHAR, MPI_ANY_SOURCE,
                 0, comm, IGNORE);
}

static void communicators(void) {
    MPI_Comm made[6];
    MPI_Group group, pair;
    MPI_Request request;
    int dims[] = {3, 1}, periods[] = {1, 0}, kept[] = {1, 0}, members[] = {2, 0};
    MPI_Comm_group(WORLD, &group), MPI_Group_incl(group, 2, members, &pair);
    MPI_Comm_create(WORLD, pair, made);
    made[1] = MPI_COMM_NULL;
    if (me != 1) MPI_Comm_create_group(WORLD, pair, 5, made + 1);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, made + 2), MPI_Cart_sub(made[2], kept, made + 3);
    MPI_Comm_idup(WORLD, made + 4, &request), MPI_Wait(&request, IGNORE);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -me, MPI_INFO_NULL, made + 5);
    for (int i = 0; i < 6; i++)
        if (made[i] != MPI_COMM_NULL) ring(made[i], i + 1), MPI_Comm_free(made + i);
}

static void *churn(void *parent) {
    for (int i = 0; i < 20; i++) {
        MPI_Request r[2];
        MPI_Comm comm = *(MPI_Comm *)parent;
        char got[ROOM];
        if (i < 2) MPI_Comm_dup(comm, &comm);
        MPI_Irecv(got, ROOM, MPI_CHAR, 1 - me, 0, comm, r);
        MPI_Isend(out, i, MPI_CHAR, 1 - me, 0, comm, r + 1);
        complete(3, (MPI_Request[]){r[0], r[1], MPI_REQUEST_NULL, MPI_REQUEST_NULL}, NULL);
        if (i < 2) MPI_Comm_free(&comm);
    }
    return NULL;
}

static void threads(void) {
    pthread_t thread[2];
    MPI_Comm parent[2];
    for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, parent + i);
    for (int i = 0; i < 2; i++) pthread_create(thread + i, NULL, churn, parent + (i + me) % 2);
    for (int i = 0; i < 2; i++) pthread_join(thread[i], NULL);
}

/* Calls that MPI refuses, on a communicator where that is not fatal. */
static void errors(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm), MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    assert(MPI_Send(out, 1, MPI_CHAR, ranks, 0, comm));
    assert(MPI_Send(out, -1, MPI_CHAR, 1 - me, 0, comm));
    assert(MPI_Send(out, 1, MPI_CHAR, 1 - me, -5, comm));
    assert(MPI_Send(out, 1, MPI_DATATYPE_NULL, 1 - me, 0, comm));
    assert(MPI_Recv(in[0], 1, MPI_CHAR, ranks, 0, comm, IGNORE));
    assert(MPI_Bcast(out, 1, MPI_DATATYPE_NULL, 0, comm));
    if (me) assert(MPI_Recv(in[0], 1, MPI_CHAR, 0, 0, comm, IGNORE));
    else MPI_Send(out, 9, MPI_CHAR, 1, 0, comm);
    ring(comm, 3);
}

/* Open MPI gives a buffered send a new handle if its last message is still under way. */
static void restart(void) {
    static char large[100000], buffer[1 << 20];
    MPI_Request request;
    if (me == 0) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        MPI_Bsend_init(large, sizeof large, MPI_CHAR, 1, 0, WORLD, &request);
        for (int i = 0; i < 6; i++) MPI_Start(&request), MPI_Wait(&request, IGNORE);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; me && i < 6; i++) MPI_Recv(large, sizeof large, MPI_CHAR, 0, 0, WORLD, IGNORE);
}

/* Receives that end other than in a successful wait or test. */
static void endings(void) {
    if (me == 0) {
        send_sizes(1, 5, 0);
        MPI_Barrier(WORLD), MPI_Barrier(WORLD);
        return send_sizes(6, 6, 0);
    }
    MPI_Request r[3];
    int flag;
    for (int slot = 0; slot < 2; slot++) {
        post(slot, MPI_ANY_SOURCE, 0, r);
        do MPI_Request_get_status(r[slot], &flag, IGNORE); while (!flag);
    }
    MPI_Request_free(r), MPI_Wait(r + 1, IGNORE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    post(0, 0, 0, r), MPI_Irecv(in[1], 1, MPI_CHAR, 0, 0, WORLD, r + 1);
    MPI_Recv(in[3], ROOM, MPI_CHAR, 0, 0, WORLD, IGNORE), post(2, 0, 0, r);
    MPI_Barrier(WORLD), MPI_Testall(3, r, &flag, MPI_STATUSES_IGNORE), MPI_Barrier(WORLD);
    for (int slot = 0; slot < 3; slot++) MPI_Wait(r + slot, IGNORE);
}

/* The child calls MPI after its parent has logged more. */
static void child(void) {
    int ends[2], status;
    assert(!pipe(ends));
    if (!fork()) assert(read(ends[0], in, 1)), _exit(MPI_Comm_rank(WORLD, &me));
    ring(WORLD, 1), ring(WORLD, 2);
    assert(write(ends[1], out, 1) && wait(&status) > 0 && !status);
}

static volatile sig_atomic_t alarms;
static void ask_rank(int signal) {
    MPI_Comm_rank(WORLD, &signal), alarms++;
}

/* Most of these signals interrupt the recorder. */
static void signals(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ask_rank, .sa_flags = SA_RESTART}, NULL);
    ualarm(200, 200);
    while (alarms < 100) MPI_Comm_size(WORLD, &ranks);
    ualarm(0, 0);
}

static void control(void) {
    MPI_Comm comm;
    ring(WORLD, 1);
    MPI_Pcontrol(0);
    MPI_Comm_dup(WORLD, &comm), ring(comm, 2);
    MPI_Pcontrol(1);
    ring(comm, 3);
}

/* Fills a few blocks. */
static void chatter(void) {
    for (int i = 0; i < 20000; i++) MPI_Barrier(MPI_COMM_SELF);
    ring(WORLD, 1);
    if (me == 0) puts("done");
}

/* Says which process to kill, and hangs. */
static void deadlock(void) {
    ring(WORLD, 1);
    printf("%d\n", getpid()), fflush(stdout);
    if (me == 0) MPI_Recv(in[0], 1, MPI_CHAR, 1, 0, WORLD, IGNORE);
    if (me == 1) MPI_Ssend(out, 1, MPI_CHAR, 2, 0, WORLD);
    if (me == 2) MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
#define CASE(name) if (!strcmp(argv[1], #name)) name()
    int level;
    if (strcmp(argv[1], "threads")) MPI_Init(&argc, &argv);
    else MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    PMPI_Comm_rank(WORLD, &me), PMPI_Comm_size(WORLD, &ranks);
    CASE(order); CASE(completions); CASE(collectives); CASE(files); CASE(communicators);
    CASE(threads); CASE(errors); CASE(control); CASE(chatter); CASE(deadlock);
    CASE(restart); CASE(endings); CASE(child); CASE(signals);
    return MPI_Finalize();
}
