/* The program in every test container. It obeys its pod's annotations, which the downward API
 * keeps in a file, so one manifest means the same here and on a simulated node.
 * vpa/sandbox/pod_script.py describes them. Without that file it only sleeps, as a pause
 * container does. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ANNOTATIONS "/pod/annotations"
#define MIB (1L << 20)
#define TICK_MILLIS 250
#define CHILD_PAUSE_SECONDS 3

static char annotations[16384];

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void read_annotations(void) {
    int file = open(ANNOTATIONS, O_RDONLY);
    ssize_t length = read(file, annotations, sizeof annotations - 1);
    if (length > 0) annotations[length] = 0;
    close(file);
}

/* The number that a value starts with, so 300 for "300Mi". */
static double order(const char *name) {
    char key[80];
    int length = snprintf(key, sizeof key, "sandbox.snug.vpa/%s=\"", name);
    const char *found = strstr(annotations, key);
    if (!found) return 0;
    return strncmp(found + length, "never", 5) ? atof(found + length) : 1e18;
}

static void hold(long mib) {
    static char *heap;
    static long held;
    if (!heap) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        heap = mmap(NULL, 65536 * MIB, PROT_READ | PROT_WRITE, flags, -1, 0);
    }
    for (long at = held * MIB; at < mib * MIB; at += 4096) heap[at] = 1;
    if (mib < held) madvise(heap + mib * MIB, (held - mib) * MIB, MADV_DONTNEED);
    held = mib;
}

/* Pages that are written once and never read stay inactive, and so outside the working set. */
static void cache(long mib) {
    static char block[MIB];
    static long cached;
    if (mib == cached) return;
    int file = open("/cache", O_WRONLY | O_CREAT | O_APPEND, 0600);
    for (; cached < mib; cached++)
        if (write(file, block, MIB) < 0) exit(2);
    if (ftruncate(file, (cached = mib) * MIB) || fsync(file)) exit(2);
    close(file);
}

static void keep_child(long mib) {
    static pid_t child;
    static double ended_at = -CHILD_PAUSE_SECONDS;
    if (child && waitpid(child, NULL, WNOHANG) == child) {
        child = 0;
        ended_at = seconds(CLOCK_MONOTONIC);
    }
    if (child || !mib || seconds(CLOCK_MONOTONIC) < ended_at + CHILD_PAUSE_SECONDS) return;
    if ((child = fork()) == 0) {
        char *own = malloc(mib * MIB);
        for (long at = 0; at < mib * MIB; at += 4096) ((volatile char *)own)[at] = 1;
        for (;;) pause();
    }
}

/* Gives how many milliseconds of the tick are left. */
static int burn(double millicores) {
    double start = seconds(CLOCK_MONOTONIC), busy = millicores / 1000 * TICK_MILLIS;
    while ((seconds(CLOCK_MONOTONIC) - start) * 1000 < busy) continue;
    return busy < TICK_MILLIS ? TICK_MILLIS - busy : 0;
}

static void answer_probe(int listener, int ready) {
    char request[1024];
    int client = accept(listener, NULL, NULL);
    if (read(client, request, sizeof request) > 0)
        dprintf(client, "HTTP/1.0 %s\r\n\r\n", ready ? "200 OK" : "503 Service Unavailable");
    close(client);
}

static void leave(int signal) { _exit(0); }

int main(void) {
    signal(SIGTERM, leave); /* The first process of a container has no default action. */
    signal(SIGPIPE, SIG_IGN);
    while (access(ANNOTATIONS, R_OK)) pause();

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(8080)};
    struct pollfd probes = {.fd = socket(AF_INET, SOCK_STREAM, 0), .events = POLLIN};
    setsockopt(probes.fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(probes.fd, (struct sockaddr *)&address, sizeof address) || listen(probes.fd, 16))
        return 2;

    read_annotations();
    double started_at = seconds(CLOCK_MONOTONIC), crashes = order("crashes");
    for (; order("crashes") == crashes; read_annotations()) {
        double age = seconds(CLOCK_MONOTONIC) - started_at;
        int loaded = age >= order("holds-after");
        if (loaded) hold(order("holds"));
        cache(order("caches"));
        keep_child(order("child-holds"));
        int working = seconds(CLOCK_PROCESS_CPUTIME_ID) < order("start-work");
        if (poll(&probes, 1, burn(working ? 1000 : order("burns"))) > 0)
            answer_probe(probes.fd, loaded && !working && age >= order("ready-after"));
    }
    return 1;
}
