"""A thief as one 32-bit code: its sort, and a number whose meaning the sort gives."""

SORT_SHIFT = 28
NUMBER_MASK = (1 << SORT_SHIFT) - 1

THREAD = 0 << SORT_SHIFT  # its slot
GROUP = 1 << SORT_SHIFT  # threads of one comm and cgroup: an index into ThreadTable.names
OWN_GROUP = 2 << SORT_SHIFT  # the same, for those in the victim's process
INTERRUPT = 3 << SORT_SHIFT  # its source
WAKEUP = 4 << SORT_SHIFT
THROTTLED = 5 << SORT_SHIFT
UNKNOWN = 6 << SORT_SHIFT
OTHER = 7 << SORT_SHIFT
OWN_OTHER = 8 << SORT_SHIFT
