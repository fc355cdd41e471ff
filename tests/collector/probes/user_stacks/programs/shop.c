/* shop nap|compute MILLISECONDS ROUNDS: refresh_cache holds a mutex that checkout wants. Prints both tids. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static sem_t taken, served;
static int computes, milliseconds, rounds;
static volatile long entries;

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

APART void refresh_cache(void)
{
	pthread_mutex_lock(&cache);
	sem_post(&taken);
	if (!computes)
		usleep(milliseconds * 1000);
	for (long until = now_ms() + computes * milliseconds; now_ms() < until;)
		for (int entry = 0; entry < 1000000; entry++)
			entries += entry;
	entries++;
}

/* The stack at the release names another function. */
APART void publish(void)
{
	pthread_mutex_unlock(&cache);
	entries++;
}

static inline __attribute__((always_inline)) void look_up_price(void)
{
	pthread_mutex_lock(&cache); /* the line that waits */
	entries++;
	pthread_mutex_unlock(&cache);
}

APART void checkout(void)
{
	look_up_price();
	entries++;
}

static void *customer(void *unused)
{
	pthread_setname_np(pthread_self(), "customer");
	printf("%d %d\n", gettid(), getpid());
	fflush(stdout);
	for (int round = 0; round < rounds; round++) {
		sem_wait(&taken);
		checkout();
		sem_post(&served);
	}
	return unused;
}

int main(int count, char **words)
{
	pthread_t thread;

	if (count != 4)
		return 2;
	computes = !strcmp(words[1], "compute"), milliseconds = atoi(words[2]), rounds = atoi(words[3]);
	sem_init(&taken, 0, 0);
	sem_init(&served, 0, 0);
	pthread_create(&thread, NULL, customer, NULL);
	for (int round = 0; round < rounds; round++) {
		refresh_cache();
		publish();
		sem_wait(&served);
	}
	pthread_join(thread, NULL);
	return 0;
}
