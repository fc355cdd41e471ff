/* Two threads that are idle for long, after which one waits 200 ms for the other's mutex. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t taken;

static void *latecomer(void *unused)
{
	printf("%d\n", gettid());
	pthread_barrier_wait(&taken);
	pthread_mutex_lock(&mutex);
	return unused;
}

static void keep(void)
{
	pthread_mutex_lock(&mutex);
	pthread_barrier_wait(&taken);
	usleep(200000);
	pthread_mutex_unlock(&mutex);
}

int main(void)
{
	pthread_t thread;

	pthread_barrier_init(&taken, NULL, 2);
	pthread_create(&thread, NULL, latecomer, NULL);
	sleep(25);
	keep();
	return pthread_join(thread, NULL);
}
