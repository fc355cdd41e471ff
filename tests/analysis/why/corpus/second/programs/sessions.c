// sessions SOCKET COUNT: one thread logs, as syslog() does, while it holds the table's mutex.
// Another prints its tid, and then looks a session up every 20 ms.
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int log_socket;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *expire(void *unused)
{
    static const char line[] = "<14>sessions: one expired";
    pthread_setname_np(pthread_self(), "expire");
    for (;;) {
        pthread_mutex_lock(&table_lock);
        for (int session = 0; session < 5; session++)
            if (send(log_socket, line, sizeof line - 1, 0) < 0)
                err(1, "send");
        pthread_mutex_unlock(&table_lock);
        usleep(15000);
    }
    return unused;
}

static void *look_up(void *count)
{
    double longest = 0;
    pthread_setname_np(pthread_self(), "lookup");
    printf("%d\n", gettid());
    fflush(stdout);
    for (int left = atoi(count); left > 0; left--) {
        double started = now();
        pthread_mutex_lock(&table_lock);
        pthread_mutex_unlock(&table_lock);
        double took = now() - started;
        longest = took > longest ? took : longest;
        usleep(20000);
    }
    printf("%f\n", longest);
    return NULL;
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    pthread_t expirer, reader;
    if (argc != 3)
        errx(2, "usage: sessions SOCKET COUNT");
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    log_socket = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (connect(log_socket, (struct sockaddr *)&address, sizeof address))
        err(1, "%s", argv[1]);
    pthread_create(&expirer, NULL, expire, NULL);
    pthread_create(&reader, NULL, look_up, argv[2]);
    return pthread_join(reader, NULL);
}
