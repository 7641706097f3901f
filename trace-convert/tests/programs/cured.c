/* Programs with a planted cause and a switch that cures it: `cured MODE [cured]`, on 4 ranks.
   The cure of extra work is to share it evenly. Work is sleep, so that it needs no free core. */
#include <mpi.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define IS(name) (!strcmp(mode, name))
enum { RANKS = 4, STEPS = 8, BIG = 1 << 17 };
static const char *mode;
static int is_cured, rank, left, right, x, y, all[RANKS], other[RANKS];
static char big[2][BIG];
static MPI_Comm half;

static void rest(double ms) {
    if (ms > 0) nanosleep(&(struct timespec){(time_t)(ms / 1e3), (long)(ms * 1e6) % 1000000000}, NULL);
}

/* The milliseconds of each rank, or once cured their mean. */
static void work(double a, double b, double c, double d) {
    rest(is_cured ? (a + b + c + d) / RANKS : (double[]){a, b, c, d}[rank]);
}

static void send_to(int to) { MPI_Send(&x, 1, MPI_INT, to, 0, WORLD); }
static void receive_from(int from) { MPI_Recv(&y, 1, MPI_INT, from, 0, WORLD, IGNORE); }
static void sum(void) { MPI_Allreduce(&x, &y, 1, MPI_INT, MPI_SUM, WORLD); }
static void shift(void) { MPI_Sendrecv(&x, 1, MPI_INT, right, 0, &y, 1, MPI_INT, left, 0, WORLD, IGNORE); }

static void halo(int bytes) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(big[0], bytes, MPI_CHAR, left, 1, WORLD, &requests[0]);
    MPI_Isend(big[1], bytes, MPI_CHAR, right, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

static void star(void) {
    if (rank != 0) send_to(0), receive_from(0);
    for (int i = 1; i < RANKS && rank == 0; i++) receive_from(i);
    for (int i = 1; i < RANKS && rank == 0; i++) send_to(i);
}

static void red_black(void) {
    if (rank % 2) send_to(right), receive_from(left);
    else receive_from(left), send_to(right);
}

static void overlapped(void) {
    MPI_Request request;
    work(20, 20, 100, 20);
    MPI_Iallreduce(&x, &y, 1, MPI_INT, MPI_SUM, WORLD, &request);
    rest(25);
    MPI_Wait(&request, IGNORE);
}

static void chain(int is_in_turn) {
    if (is_in_turn && rank > 0) receive_from(left);
    if (IS("pipeline")) work(30, 110, 30, 30);
    else rest(30);
    if (!is_in_turn && rank > 0) receive_from(left);
    if (rank < RANKS - 1) send_to(right);
}

static void serve(void) {
    MPI_Status status;
    if (rank != 0) send_to(0), receive_from(0), rest(is_cured ? 37.5 : 10);
    for (int i = 1; i < RANKS && rank == 0; i++) {
        MPI_Recv(&y, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        rest(is_cured ? 12.5 : 40);
        send_to(status.MPI_SOURCE);
    }
}

static void step(int i) {
    double turn[RANKS] = {30, 30, 30, 30};
    turn[i % RANKS] = 120;
    if (IS("sum")) work(30, 30, 30, 120), sum();
    else if (IS("slope")) work(20, 50, 80, 110), sum();
    else if (IS("idle")) work(100, 100, 100, 0), MPI_Barrier(WORLD);
    else if (IS("ring")) work(40, 120, 40, 40), shift();
    else if (IS("halo")) work(110, 40, 40, 40), halo(8);
    else if (IS("large")) work(40, 40, 130, 40), halo(BIG);
    else if (IS("star")) work(30, 30, 120, 30), star();
    else if (IS("hub")) work(120, 30, 30, 30), star(), rest(20), sum();
    else if (IS("red-black")) work(30, 120, 30, 30), red_black(), rest(15), sum();
    else if (IS("root")) work(140, 0, 0, 0), MPI_Bcast(&x, 1, MPI_INT, 0, WORLD), rest(30), sum();
    else if (IS("gather")) rest(30), MPI_Gather(&x, 1, MPI_INT, all, 1, MPI_INT, 0, WORLD), work(120, 0, 0, 0), sum();
    else if (IS("transpose")) work(30, 110, 100, 30), MPI_Alltoall(all, 1, MPI_INT, other, 1, MPI_INT, WORLD);
    else if (IS("halves")) work(30, 30, 30, 130), MPI_Allreduce(&x, &y, 1, MPI_INT, MPI_SUM, half), shift();
    else if (IS("scan")) work(120, 40, 40, 40), MPI_Scan(&x, &y, 1, MPI_INT, MPI_SUM, WORLD);
    else if (IS("overlapped")) overlapped();
    else if (IS("moving")) work(turn[0], turn[1], turn[2], turn[3]), sum();
    else if (IS("burst")) work(40, i == 3 || i == 4 ? 340 : 40, 40, 40), halo(8), sum();
    else if (IS("growing")) work(40, 40, 40 + 25 * i, 40), sum();
    else if (IS("hidden")) work(90, 20, 20, 20), MPI_Pack(&x, 1, MPI_INT, big[0], 8, &(int){0}, WORLD), work(20, 20, 90, 20), sum();
    else if (IS("solver")) for (int k = 0; k < 2 + i % 3; k++) work(15, 45, 15, 15), sum();
    else if (IS("pipeline")) chain(1);
    else if (IS("serial")) chain(!is_cured), sum();
    else if (IS("master")) serve();
    else if (IS("steps")) rest(i == 5 && !is_cured ? 400 : 50), sum();
    else rest(30), sum();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    mode = argv[1], is_cured = argc > 2;
    MPI_Comm_rank(WORLD, &rank);
    left = (rank + RANKS - 1) % RANKS, right = (rank + 1) % RANKS;
    MPI_Comm_split(WORLD, rank / 2, rank, &half);
    if (IS("input")) work(600, 0, 0, 0);
    MPI_Barrier(WORLD);
    for (int i = 0; i < STEPS; i++) step(i);
    return MPI_Finalize();
}
