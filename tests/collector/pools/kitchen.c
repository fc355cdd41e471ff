/* As Kitchen.java, with one pool of 4 on a condition variable. Two more threads only pass a barrier. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ordered = PTHREAD_COND_INITIALIZER, hot = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t opening;
static int orders, is_cold;

__attribute__((noinline)) void bake(void)
{
	while (is_cold)
		pthread_cond_wait(&hot, &lock);
	pthread_mutex_unlock(&lock);
	usleep(10000);
	pthread_mutex_lock(&lock);
}

static void *cook(void *unused)
{
	pthread_setname_np(pthread_self(), "cook");
	for (pthread_mutex_lock(&lock);; orders--, bake())
		while (orders <= 0)
			pthread_cond_wait(&ordered, &lock);
	return unused;
}

static void *sweep(void *unused)
{
	pthread_setname_np(pthread_self(), "sweeper");
	for (pthread_barrier_wait(&opening);;)
		usleep(300000);
	return unused;
}

static void order(int count, int cold, int milliseconds)
{
	pthread_mutex_lock(&lock);
	orders += count;
	is_cold = cold;
	pthread_cond_broadcast(&ordered);
	pthread_cond_broadcast(&hot);
	pthread_mutex_unlock(&lock);
	usleep(1000 * milliseconds);
}

int main(void)
{
	pthread_t thread;
	char line[16];

	pthread_barrier_init(&opening, NULL, 3);
	for (int count = 0; count < 6; count++)
		pthread_create(&thread, NULL, count < 4 ? cook : sweep, NULL);
	usleep(300000);
	pthread_barrier_wait(&opening);
	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "full\n"))
			order(8, 1, 1200);
		for (int dish = 0; dish < 20; dish++)
			order(1, 0, 40);
		fputs(line, stdout);
		fflush(stdout);
	}
}
