/* Two processes pass a byte back and forth, as `perf bench sched pipe` does, in bursts of about a millisecond.
 * Between bursts one passes it to itself, which needs no switch and so no probe, and shows the machine's speed.
 * Usage: ping_pong BURSTS. Prints each burst's ns for a switch, and for a pass with none. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PASSES 200

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static double ns_for_a_pass(int to, int from)
{
	double began = now();
	char byte = 0;

	for (int pass = 0; pass < PASSES; pass++)
		if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
			exit(1);
	return (now() - began) / PASSES;
}

int main(int count, char **arguments)
{
	int there[2], back[2], own[2];
	char byte;

	if (count != 2 || pipe(there) || pipe(back) || pipe(own))
		return 1;
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		return 0;
	}
	for (int bursts = atoi(arguments[1]); bursts; bursts--) {
		double switched = ns_for_a_pass(there[1], back[0]) / 2;
		printf("%f %f\n", switched, ns_for_a_pass(own[1], own[0]));
	}
	return 0;
}
