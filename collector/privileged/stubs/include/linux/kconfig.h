/* These stubs stand in for the kernel headers that BCC includes by itself. Offsets come from BTF. */
#define CONFIG_BPF_SYSCALL 1
#include <linux/types.h>
